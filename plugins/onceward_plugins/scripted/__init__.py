"""The `scripted` driver."""
