"""Finds a run's descendants that are at work without reading those that have ended."""

import sqlalchemy as sa
from alembic import op

revision = "0008_runs_at_work"
down_revision = "0007_run_filters"


def upgrade() -> None:
    at_work = sa.text("phase <= 2")
    op.create_index("runs_at_work", "runs", ["key"], sqlite_where=at_work, postgresql_where=at_work)
