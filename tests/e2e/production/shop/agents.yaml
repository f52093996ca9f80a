# The released databases hold runs of this spec, so its tools' names and schemas must stay.
providers:
  scripted:
    driver: scripted
    models:
      clerk:
        - tool_calls: [{name: remember, arguments: {note: likes tea}}]
        - Noted.
        - Noted again.
      cashier:
        - tool_calls: [{name: pay, arguments: {amount: 5}}]
        - Paid.

tool_sources:
  - {type: python, path: tools.py}

agents:
  - {id: clerk, provider: scripted, model: clerk, tools: [remember], memory: {type: persistent}}
  - {id: cashier, provider: scripted, model: cashier, tools: [pay]}
  - {id: careful, provider: scripted, model: cashier, tools: [{name: pay, approval: required}]}

workflows:
  - {id: errand, type: sequential, steps: [{ref: clerk}], budget: {max_steps: 10}}
