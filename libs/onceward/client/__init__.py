"""The Python client. It works the same embedded and against a server."""
