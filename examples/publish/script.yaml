# What the scripted model says. Its first draft breaks two rules of the style guide.
replies:
  - '{"title": "Exports are simply faster!", "body": "Large exports now finish sooner."}'
  - '{"title": "Exports finish in half the time", "body": "A 1 GB export now takes 40 seconds, down from 85."}'
