"""Tools beyond an agent's own list: who may reach which, by discovery or by invoking it."""
