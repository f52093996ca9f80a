"""Corrections, lessons and the ledger."""

import sqlalchemy as sa
from alembic import op

revision = "0006_learning"
down_revision = "0005_admin"

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "learning_books",
        sa.Column("tenant", Key, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("maintained_to", sa.BigInteger, nullable=False),
        sa.Column("thresholds", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("tenant"),
    )
    op.create_table(
        "corrections",
        sa.Column("tenant", Key, nullable=False),
        sa.Column("id", Key, nullable=False),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("state", sa.SmallInteger, nullable=False),
        sa.Column("app", Key, nullable=False),
        sa.Column("agent", Key, nullable=False),
        sa.Column("user_id", Key, nullable=False),
        sa.Column("policy_revision", sa.BigInteger, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("tenant", "id"),
    )
    op.create_index("corrections_by_age", "corrections", ["tenant", "position", "id"])
    op.create_index(
        "corrections_by_revision", "corrections", ["tenant", "policy_revision", "user_id"]
    )
    op.create_index("corrections_by_user", "corrections", ["tenant", "user_id", "position", "id"])
    op.create_table(
        "lessons",
        sa.Column("tenant", Key, nullable=False),
        sa.Column("id", Key, nullable=False),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("state", sa.SmallInteger, nullable=False),
        sa.Column("kind", sa.SmallInteger, nullable=False),
        sa.Column("wording", Key, nullable=False),
        sa.Column("unreviewed_author", Key),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("tenant", "id"),
    )
    op.create_index("lessons_by_age", "lessons", ["tenant", "position", "id"])
    op.create_index(
        "lessons_by_author", "lessons", ["tenant", "unreviewed_author", "position", "id"]
    )
    op.create_index("lessons_by_state", "lessons", ["tenant", "state"])
    op.create_index("lessons_by_version", "lessons", ["tenant", "version"])
    op.create_index("lessons_by_wording", "lessons", ["tenant", "wording", "position", "id"])
    op.create_table(
        "lesson_uses",
        sa.Column("tenant", Key, nullable=False),
        sa.Column("run_id", Key, nullable=False),
        sa.Column("lesson", Key, nullable=False),
        sa.Column("user_id", Key, nullable=False),
        sa.Column("digest", Key, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("agent", Key, nullable=False),
        sa.Column("task", Key, nullable=False),
        sa.Column("result", sa.SmallInteger, nullable=False),
        sa.Column("entry", sa.BigInteger, nullable=False),
        sa.Column("resolved", sa.Boolean, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("tenant", "run_id", "lesson", "user_id", "digest"),
    )
    op.create_index(
        "lesson_uses_by_result", "lesson_uses", ["tenant", "lesson", "result", "digest", "task"]
    )
    op.create_index(
        "lesson_uses_by_verdict", "lesson_uses", ["tenant", "lesson", "digest", "entry"]
    )
    op.create_table(
        "ledger",
        sa.Column("tenant", Key, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("subject", Key, nullable=False),
        sa.Column("user_id", Key, nullable=False),
        sa.Column("task", Key),
        sa.Column("request", Key, nullable=False),
        sa.Column("request_digest", Key, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("tenant", "number"),
    )
    op.create_index("ledger_by_request", "ledger", ["tenant", "request", "number"])
    op.create_index("ledger_by_subject", "ledger", ["tenant", "subject", "number"])
    op.create_index("ledger_by_user", "ledger", ["tenant", "user_id", "number"])
