providers:
  # Stands in for a model. For a real one, change `provider` and `model` below.
  scripted:
    driver: scripted
    replies:
      - tool_calls: [{name: lookup_order, arguments: {order_id: A-1001}}]
      - tool_calls: [{name: refund, arguments: {order_id: A-1001, amount: 49}}]
      - Sorry about the kettle. I have refunded $49.00 for order A-1001.

tool_sources:
  - {type: python, path: tools.py}

agents:
  - id: support
    provider: scripted
    model: scripted
    system_prompt: >
      You are a shop's support agent. Look the order up. If it arrived damaged, refund its total
      without asking further questions. Then tell the customer in one or two sentences.
    tools:
      - lookup_order
      - {name: refund, approval: args.amount > 100}
    budget: {max_tokens: 200000, max_tool_calls: 10}
