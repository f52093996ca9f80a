"""Parts for model drivers. A driver for a streaming HTTP API writes a `Wire` and a `Reader`."""
