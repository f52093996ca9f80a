"""Administration: tokens, the audit trail, health, usage and deleting. Served with the executor."""
