"""Format 2. Each step has a module of its own in `format_2`."""

from alembic import context, op
from sqlalchemy import quoted_name

from starfeed.migrations.format_2 import facts, incomplete, loads, log, mending, queues, rejects

revision = "0002"
down_revision = "0001"


def upgrade(schema: str) -> None:
    schema = quoted_name(schema, True)  # or Alembic would split it at a dot
    queues.upgrade(schema)
    op.drop_column("delivery", "last_stamp", schema=schema)
    rejects.upgrade(schema)
    log.upgrade(schema)
    facts.upgrade(schema, context.config.attributes["stored"])
    log.index(schema)
    incomplete.upgrade(schema)
    mending.upgrade(schema)
    loads.upgrade(schema)
