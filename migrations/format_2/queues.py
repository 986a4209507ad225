"""What is stored about each queue."""

import sqlalchemy as sa
from alembic import op


def upgrade(schema: str) -> None:
    op.add_column("delivery", sa.Column("stream_offset", sa.BigInteger), schema=schema)
