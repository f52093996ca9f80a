"""Specs: what people write, in YAML or in Python, to describe agents and workflows."""
