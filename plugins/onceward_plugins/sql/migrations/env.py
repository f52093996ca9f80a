"""Runs migrations inside the transaction that `SqlSchema` has opened."""

from alembic import context

context.configure(context.config.attributes["connection"], version_table="onceward_version")
context.run_migrations()
