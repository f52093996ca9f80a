schema: agent-graph.action.v1
id: publish
runner: host
effect: external
handler: publish_post
inputSchema: schemas/post.json
