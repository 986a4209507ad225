"""What is stored about each queue."""

import sqlalchemy as sa
from alembic import op


def upgrade(schema: str) -> None:
    op.add_column("delivery", sa.Column("stream_offset", sa.BigInteger), schema=schema)
    consumer = op.create_table(
        "consumer",
        sa.Column("queue", sa.Text(collation="C"), primary_key=True),
        sa.Column("consumers", sa.Integer, nullable=False, server_default="1"),
        sa.Column("number", sa.Integer, nullable=False, server_default="0"),
        sa.Column("dead_at", sa.DateTime(timezone=True)),
        schema=schema,
    )
    # A worker from before this table may have left a consumer behind.
    delivery = sa.table("delivery", sa.column("queue"), schema=schema)
    queues = sa.select(delivery.c.queue).distinct()
    op.execute(consumer.insert().from_select(["queue"], queues))
    op.create_table(
        "caught_up",
        sa.Column("consumer", sa.Uuid, primary_key=True),
        sa.Column("queue", sa.Text, nullable=False),
        sa.Column("since", sa.DateTime(timezone=True), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("consumers", sa.Integer, nullable=False),
        schema=schema,
    )
    op.create_table(
        "stall",
        sa.Column("session", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("transaction", sa.Text, nullable=False),
        sa.Column("queue", sa.Text, nullable=False),
        sa.Column("since", sa.DateTime(timezone=True), nullable=False),
        sa.Column("in_hand", sa.Integer, nullable=False),
        schema=schema,
    )
