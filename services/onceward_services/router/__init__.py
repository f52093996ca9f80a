"""The router: from a graph and facts, the next legal step and what to read for it."""
