schema: agent-graph.test.v1
name: a failed check sends the post back
graph: main
entry: default
state:
  outcomes: {main/draft: completed, main/check: failed}
expect:
  statusCode: actionable
  primaryNode: draft
  requiredResources: [skill.writer, style]
