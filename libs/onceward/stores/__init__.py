"""The interfaces that a store plugin implements."""
