"""Rate limits."""

import sqlalchemy as sa
from alembic import op

revision = "0004_rates"
down_revision = "0003_graphs"

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "rates",
        sa.Column("name", Key, primary_key=True),
        sa.Column("taken", sa.BigInteger, nullable=False),
        sa.Column("promised", sa.BigInteger, nullable=False),
        sa.Column("promised_ms", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "rate_marks",
        sa.Column("name", Key, primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("at_ms", sa.BigInteger, nullable=False),
    )
