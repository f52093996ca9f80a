"""Tools: the interface that every source implements, and `@tool` for Python functions."""
