providers:
  scripted:
    driver: scripted
    replies:
      - tool_calls: [{name: refund, arguments: {order_id: A-1002, amount: 480}}]
      - I have refunded $480.00 for order A-1002.

tool_sources:
  - {type: python, path: tools.py}

agents:
  - id: support
    provider: scripted
    model: scripted
    tools: [{name: refund, approval: args.amount > 100}]
