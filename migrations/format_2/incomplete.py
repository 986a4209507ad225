"""What is known of the facts that have no rows yet."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB


def upgrade(schema: str) -> None:
    op.create_table(
        "incomplete_fact",
        # The key comes first for the reason given in `log.py`.
        sa.Column("business_key", sa.Text(collation="C"), primary_key=True),
        sa.Column("table_name", sa.Text(collation="C"), primary_key=True),
        sa.Column("values", JSONB, nullable=False),
        sa.Column("lines", JSONB, nullable=False),
        sa.Column("is_waiting", sa.Boolean, nullable=False),
        schema=schema,
    )
    op.create_index(
        "incomplete_fact_waiting_idx",
        "incomplete_fact",
        ["is_waiting"],
        schema=schema,
        postgresql_where=sa.text("is_waiting"),
    )
