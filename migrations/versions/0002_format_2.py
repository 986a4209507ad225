"""Format 2. Each step has a module of its own in `format_2`."""

from starfeed.migrations.format_2 import queues

revision = "0002"
down_revision = "0001"


def upgrade(schema: str) -> None:
    queues.upgrade(schema)
