"""The services, and the commands and host that put them together."""
