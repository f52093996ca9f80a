"""Documents: adding, searching and reading them."""
