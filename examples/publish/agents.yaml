graph_providers: [flow]

providers:
  script: {driver: scripted, script: script.yaml}

tool_sources:
  - {type: python, path: tools.py}

agents:
  - id: writer
    provider: script  # For a real model, name it here: `openai`, say, with its `model`.
    model: writer

workflows:
  - id: publish
    type: graph
    graph_provider: example/publish
    agent: writer
    tools: [publish_post]
    max_repeats: 3
