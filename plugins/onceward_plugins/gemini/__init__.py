"""The `gemini` driver."""
