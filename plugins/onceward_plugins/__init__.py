"""The built-in plugins. They load through the same entry points and hooks as any other."""
