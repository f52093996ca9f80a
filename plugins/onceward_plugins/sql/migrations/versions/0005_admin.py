"""Tokens, the audit trail and tenants' daily spend."""

import sqlalchemy as sa
from alembic import op

revision = "0005_admin"
down_revision = "0004_rates"

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "tokens",
        sa.Column("tenant", Key, nullable=False),
        sa.Column("id", Key, nullable=False),
        sa.Column("digest", Key, nullable=False),
        sa.Column("holder", Key, nullable=False),
        sa.Column("token", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("tenant", "id"),
    )
    op.create_index("tokens_by_digest", "tokens", ["digest"], unique=True)
    op.create_table(
        "audit",
        sa.Column("tenant", Key, nullable=False),
        sa.Column("id", Key, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("action", Key, nullable=False),
        sa.Column("actor", Key, nullable=False),
        sa.Column("about", Key, nullable=False),
        sa.Column("record", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("tenant", "id"),
    )
    op.create_index("audit_by_age", "audit", ["created_at"])
    op.create_table(
        "daily_spend",
        sa.Column("day", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("tenant", Key, nullable=False),
        sa.Column("tokens", sa.BigInteger, nullable=False),
        sa.Column("cost_usd", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("day", "tenant"),
    )
