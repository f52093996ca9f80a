"""Published graph providers, and the graph runs of outside hosts."""

import sqlalchemy as sa
from alembic import op

revision = "0003_graphs"
down_revision = "0002_documents"

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "graph_bundles",
        sa.Column("tenant", Key, primary_key=True),
        sa.Column("digest", Key, primary_key=True),
        sa.Column("bundle", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "graph_providers",
        sa.Column("tenant", Key, primary_key=True),
        sa.Column("id", Key, primary_key=True),
        sa.Column("summary", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "graph_runs",
        sa.Column("tenant", Key, primary_key=True),
        sa.Column("user_id", Key, primary_key=True),
        sa.Column("name", Key, primary_key=True),
        sa.Column("document", sa.LargeBinary, nullable=False),
        sa.Column("requests", sa.Text, nullable=False),
    )
