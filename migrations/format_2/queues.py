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
