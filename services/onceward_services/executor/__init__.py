"""The executor: the front door for runs."""
