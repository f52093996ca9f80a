"""Corrections that stick, and lessons that earn their place."""
