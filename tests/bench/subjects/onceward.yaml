tool_sources:
  - {type: python, path: onceward_tools.py}
providers:
  mock: {preset: openai, wire_api: chat_completions}
agents:
  - {id: bench, provider: mock, model: mock, tools: [lookup], max_iterations: 10000}
