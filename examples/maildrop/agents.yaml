providers:
  scripted:
    driver: scripted
    replies:
      - tool_calls:
          - name: send_email
            arguments: {to: ann@example.com, subject: Your order, body: It has shipped.}
      - I have told Ann.

tool_sources:
  - {type: maildrop, path: outbox, sender: shop@example.com, domains: [example.com]}

callbacks:
  approvers: {type: maildrop, path: outbox, sender: shop@example.com, to: team@example.com}
notify: [approvers]

agents:
  - id: clerk
    provider: scripted
    model: scripted
    tools: [{name: send_email, approval: required}]
