"""The `anthropic` driver."""
