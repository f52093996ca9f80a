"""Knowledge bases and their documents."""

import sqlalchemy as sa
from alembic import op

revision = "0002_documents"
down_revision = "0001_runs"

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "knowledge_bases",
        sa.Column("id", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("tenant", Key, nullable=False),
        sa.Column("name", Key, nullable=False),
        sa.Column("embedder", sa.Text, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("dimensions", sa.Integer, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("knowledge_bases_by_name", "knowledge_bases", ["tenant", "name"], unique=True)
    op.create_table(
        "knowledge_documents",
        sa.Column("key", Key, nullable=False),
        sa.Column("base", sa.BigInteger, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("first_number", sa.BigInteger, nullable=False),
        sa.Column("passages", sa.Integer, nullable=False),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("revision", sa.Text, nullable=False),
        sa.Column("users", sa.Text),
        sa.Column("embedded", sa.Boolean, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.Column("terms", sa.LargeBinary, nullable=False),
        sa.Column("vectors", sa.LargeBinary),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("knowledge_changes", "knowledge_documents", ["base", "sequence", "passages"])
    op.create_table(
        "knowledge_passages",
        sa.Column("base", sa.BigInteger, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("document", Key, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("base", "number"),
    )
    op.create_index("knowledge_passages_by_document", "knowledge_passages", ["document"])
    op.create_table(
        "knowledge_keys",
        sa.Column("name", Key, nullable=False),
        sa.Column("secret", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
