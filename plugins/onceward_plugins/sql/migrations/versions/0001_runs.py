"""Runs, their journals, and what commits with them."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001_runs"
down_revision = None

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("key", Key, nullable=False),
        sa.Column("tenant", Key, nullable=False),
        sa.Column("user_id", Key, nullable=False),
        sa.Column("target", Key, nullable=False),
        sa.Column("parent", Key),
        sa.Column("root", Key),
        sa.Column("session_id", Key),
        sa.Column("session", Key),
        sa.Column("session_position", sa.BigInteger),
        sa.Column("phase", sa.SmallInteger, nullable=False),
        sa.Column("holder", Key),
        sa.Column("fence", sa.BigInteger, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("posted", sa.BigInteger, nullable=False),
        sa.Column("inbox_read", sa.BigInteger, nullable=False),
        sa.Column("ready_at", sa.Double),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("finished_at", sa.Double),
        sa.Column("summary", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("runs_by_age", "runs", ["tenant", "created_at", "key"])
    op.create_index("runs_held", "runs", ["holder"], **_where("holder IS NOT NULL"))
    op.create_index(
        "runs_in_session", "runs", ["session", "session_position"], **_where("session IS NOT NULL")
    )
    op.create_index("runs_ready", "runs", ["ready_at"], **_where("ready_at IS NOT NULL"))
    op.create_table(
        "journal",
        sa.Column("run_created_at", sa.Double, nullable=False),
        sa.Column("run_key", Key, nullable=False),
        sa.Column("last_sequence", sa.BigInteger, nullable=False),
        sa.Column("events", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("run_created_at", "run_key", "last_sequence"),
    )
    op.create_table(
        "inbox",
        sa.Column("run_key", Key, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("event", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("run_key", "number"),
    )
    op.create_table(
        "waiting",
        sa.Column("key", Key, nullable=False),
        sa.Column("run_key", Key, nullable=False),
        sa.Column("tenant", Key, nullable=False),
        sa.Column("user_id", Key, nullable=False),
        sa.Column("kind", sa.SmallInteger, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("item", sa.LargeBinary, nullable=False),
        sa.Column("decision", sa.LargeBinary),
        sa.Column("arguments", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index(
        "waiting_by_age", "waiting", ["tenant", "created_at", "key"], **_where("decision IS NULL")
    )
    op.create_index("waiting_by_run", "waiting", ["run_key"])
    op.create_table(
        "draws",
        sa.Column("budget_key", Key, nullable=False),
        sa.Column("run_key", Key, nullable=False),
        sa.Column("tokens", sa.BigInteger, nullable=False),
        sa.Column("tool_calls", sa.BigInteger, nullable=False),
        sa.Column("steps", sa.BigInteger, nullable=False),
        sa.Column("cost_usd", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("budget_key", "run_key"),
    )
    op.create_table(
        "sessions",
        sa.Column("key", Key, nullable=False),
        sa.Column("tenant", Key, nullable=False),
        sa.Column("user_id", Key, nullable=False),
        sa.Column("session_id", Key, nullable=False),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("unsettled", sa.Text, nullable=False),
        sa.Column("used_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "turns",
        sa.Column("session", Key, nullable=False),
        sa.Column("agent", Key, nullable=False),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("replaces_history", sa.Boolean, nullable=False),
        sa.Column("turn", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("session", "agent", "position"),
    )
    op.create_table(
        "state",
        sa.Column("tenant", Key, nullable=False),
        sa.Column("app", Key, nullable=False),
        sa.Column("user_id", Key, nullable=False),
        sa.Column("session", Key, nullable=False),
        sa.Column("name", Key, nullable=False),
        sa.Column("value", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("tenant", "app", "user_id", "session", "name"),
    )
    op.create_table(
        "definitions",
        sa.Column("tenant", Key, nullable=False),
        sa.Column("digest", Key, nullable=False),
        sa.Column("definition", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("tenant", "digest"),
    )
    op.create_table(
        "publications",
        sa.Column("tenant", Key, nullable=False),
        sa.Column("name", Key, nullable=False),
        sa.Column("digest", Key, nullable=False),
        sa.PrimaryKeyConstraint("tenant", "name"),
    )
    op.create_table(
        "policies",
        sa.Column("tenant", Key, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("tenant"),
    )
    op.create_table(
        "executors",
        sa.Column("id", Key, nullable=False),
        sa.Column("fingerprints", sa.Text, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "leases",
        sa.Column("name", Key, nullable=False),
        sa.Column("id", Key, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("expires_ms", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    if op.get_context().dialect.name == "postgresql":
        # Every append updates its run. Room on the page lets that skip the indexes.
        op.execute("ALTER TABLE runs SET (fillfactor = 70)")


def _where(condition: str) -> dict[str, Any]:
    return dict.fromkeys(["sqlite_where", "postgresql_where"], sa.text(condition))
