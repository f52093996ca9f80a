schema: agent-graph.provider.v1
id: example/publish
version: 1.0.0
graphs: [graph.yaml]
