"""Which rows belong to a run, a session or a user, in every service's tables.

It follows from the names of columns, so that a new table is covered when it is declared:

| Column | The row goes with |
|---|---|
| `run_key`, or `budget_key` where there are both | That run |
| `run_id`, beside `tenant` | That run |
| `session` | The session that has this key |
| `user_id`, beside `tenant` | That user |
| `session_id`, beside both | That user's session of this id |
"""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import sqlalchemy as sa

import onceward_plugins.sql
from onceward_plugins.sql.tables import metadata, runs, sessions


@cache
def all_tables() -> list[sa.Table]:
    for module in iter_modules(onceward_plugins.sql.__path__):
        if module.name != "postgres":  # It needs an extra, and declares no table.
            import_module(f"{__package__}.{module.name}")
    return metadata.sorted_tables


def _having(*names: str) -> list[sa.Table]:
    """Without runs and sessions themselves, which may go only when they are at rest."""
    others = (table for table in all_tables() if table not in (runs, sessions))
    return [table for table in others if set(names) <= set(table.c.keys())]


def run_columns() -> list[Any]:
    # Runs are deleted by whole trees, so an ancestor's key, which has the index, finds the same.
    return [table.c.get("budget_key", table.c.run_key) for table in _having("run_key")]


def named_run_tables() -> list[sa.Table]:
    return _having("tenant", "run_id")


def session_tables() -> list[sa.Table]:
    return _having("session")


def user_tables() -> list[sa.Table]:
    return _having("tenant", "user_id")


def named_session_tables() -> list[sa.Table]:
    return _having("tenant", "user_id", "session_id")
