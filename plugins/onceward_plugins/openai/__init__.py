"""The `openai` driver."""
