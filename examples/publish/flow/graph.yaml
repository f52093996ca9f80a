schema: agent-graph.graph.v1
id: main
entrypoints: {default: draft}
nodes:
  - id: draft
    kind: action
    description: Draft the post, and put right any problems that are known
    reasonCode: route.draft
    action: actions/draft.yaml
    resources: {required: [docs/style.md]}
  - id: check
    kind: action
    description: Check it against the style guide
    reasonCode: route.check
    action: actions/check.yaml
  - id: review
    kind: gate
    description: An editor decides
    reasonCode: route.review
    gate: {id: review, prompt: 'Publish this post?'}
  - id: publish
    kind: action
    description: Publish it
    reasonCode: route.publish
    action: actions/publish.yaml
    satisfiedBy: [{path: published, exists: true}]
  - {id: published, kind: terminal, terminalOutcome: completed}
  - {id: rejected, kind: terminal, terminalOutcome: skipped}
edges:
  - {from: draft, to: check}
  - {from: check, to: draft, outcomes: [failed], kind: repeat}
  - {from: check, to: review}
  - {from: review, to: publish, kind: gatedBy}
  - {from: review, to: rejected, outcomes: [failed]}
  - {from: publish, to: published}
