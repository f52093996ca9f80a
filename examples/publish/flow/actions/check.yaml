schema: agent-graph.action.v1
id: check
runner: script
effect: read
runtime: python
entry: scripts/check.py
inputSchema: schemas/post.json
