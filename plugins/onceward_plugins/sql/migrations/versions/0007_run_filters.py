"""Indexes for the filters on lists of runs."""

import sqlalchemy as sa
from alembic import op

revision = "0007_run_filters"
down_revision = "0006_learning"


def upgrade() -> None:
    for name, filtered, where in [
        ("runs_of_target", ["target"], "parent IS NULL"),
        ("runs_of_user", ["user_id"], "parent IS NULL"),
        ("runs_not_completed", [], "phase <> 4"),
        ("runs_of_session", ["session_id"], "session_id IS NOT NULL"),
    ]:
        columns, condition = ["tenant", *filtered, "created_at", "key"], sa.text(where)
        op.create_index(name, "runs", columns, sqlite_where=condition, postgresql_where=condition)
