"""One run: its state, its journal, and the loop that drives it."""
