schema: agent-graph.action.v1
id: draft
runner: agent
effect: read
skill: skills/writer/SKILL.md
outputSchema: schemas/post.json
