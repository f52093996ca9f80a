"""The knowledge service: hints first, text on demand."""
