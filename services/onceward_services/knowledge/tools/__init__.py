"""Tool discovery: a few candidates first, guidance on demand."""
