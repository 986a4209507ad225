"""The etl schema: starfeed's own books, which never follow the model."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSON, JSONB

revision = "0001"
down_revision = None

TIME = sa.DateTime(timezone=True)
# Keys are only ever compared with each other, and bytewise is the fastest way.
KEY = sa.Text(collation="C")
NOW = sa.func.now()


def column(name: str, kind: Any, *extras: Any, **options: Any) -> sa.Column[Any]:
    options.setdefault("nullable", False)
    return sa.Column(name, kind, *extras, **options)


def serial(name: str) -> sa.Column[Any]:
    return column(name, sa.BigInteger, sa.Identity(), primary_key=True)


def counts(*names: str) -> list[sa.Column[Any]]:
    return [column(name, sa.BigInteger) for name in names]


def upgrade(schema: str) -> None:
    def table(name: str, *parts: Any) -> None:
        op.create_table(name, *parts, schema=schema)

    def index(name: str, *columns: str, **options: Any) -> None:
        op.create_index(f"{name}_{columns[0]}_idx", name, columns, schema=schema, **options)

    table(
        "model",
        column("only_row", sa.Boolean, primary_key=True, server_default=sa.true()),
        column("hash", sa.Text),
        column("definition", JSON),
        column("key_range", sa.Text, nullable=True),
        column("migrated_at", TIME, server_default=NOW),
        sa.CheckConstraint("only_row"),
    )
    table(
        "load",
        serial("load_id"),
        column("source", sa.Text),
        column("tables", sa.ARRAY(sa.Text)),
        column("started_at", TIME, server_default=NOW),
        column("finished_at", TIME, nullable=True),
        column("feed", sa.Text, nullable=True),
        column("high_water_mark", JSONB, nullable=True),
    )
    table(
        "batch",
        serial("batch_id"),
        column("source", sa.Text),
        column("load_id", sa.BigInteger, nullable=True),
        column("started_at", TIME),
        column("finished_at", TIME),
        *counts("messages", "repeats", "rejects", "skipped"),
    )
    index("batch", "finished_at")
    index("batch", "source", "batch_id")
    table(
        "batch_table",
        column("batch_id", sa.BigInteger),
        column("table_name", sa.Text),
        *counts("inserted", "versioned", "overwritten", "closed", "moved", "deleted"),
        *counts("inferred", "repointed", "unchanged", "late", "ignored"),
        sa.PrimaryKeyConstraint("batch_id", "table_name"),
    )
    table(
        "change",
        column("at", TIME),
        column("own_time", TIME, nullable=True),
        column("sequence", sa.BigInteger, nullable=True),
        column("arrival", sa.BigInteger),
        column("batch_id", sa.BigInteger),
        column("pinned_key", sa.BigInteger, nullable=True),
        column("position", sa.BigInteger),
        column("deleted", sa.Boolean),
        column("dimension", KEY),
        column("member", KEY),
        column("values", JSONB),
    )
    # The member comes first, here and in fact_head. With the table's name first, a planner whose
    # statistics lag takes that name for a rare one, and reads all its rows for each member.
    index("change", "member", "dimension", "at")
    table(
        "fact_head",
        column("at", TIME),
        column("newest", TIME, nullable=True),
        column("last_untimed", sa.BigInteger, nullable=True),
        column("sequence", sa.BigInteger, nullable=True),
        column("arrival", sa.BigInteger),
        column("batch_id", sa.BigInteger),
        column("rows", sa.Integer),
        column("is_newest", sa.Boolean),
        column("fact", KEY),
        column("member", KEY),
        sa.PrimaryKeyConstraint("member", "fact"),
    )
    table(
        "erased",
        column("dimension", KEY),
        column("member", KEY),
        column("erased_at", TIME, server_default=NOW),
        sa.PrimaryKeyConstraint("dimension", "member"),
    )
    table(
        "delivery",
        column("queue", KEY),
        column("batch_id", sa.BigInteger),
        column("last_stamp", sa.BigInteger),
        column("fingerprints", sa.LargeBinary),
        sa.PrimaryKeyConstraint("queue", "batch_id"),
    )
    table(
        "message_id",
        column("committed_at", TIME, server_default=NOW),
        column("id", sa.LargeBinary, primary_key=True),
        column("body", sa.LargeBinary),
    )
    index("message_id", "committed_at")
    table(
        "reject",
        serial("reject_id"),
        column("rejected_at", TIME, server_default=NOW),
        column("queue", sa.Text, nullable=True),
        column("kind", sa.Text),
        column("reason", sa.Text),
        column("body", sa.LargeBinary),
        column("properties", JSONB),
        column("arrival", sa.BigInteger),
        column("batch_id", sa.BigInteger),
        column("fingerprint", sa.LargeBinary, nullable=True),
        column("message_id", sa.LargeBinary, nullable=True),
    )
    index("reject", "fingerprint")
    table(
        "unread",
        column("queue", sa.Text),
        column("path", sa.Text),
        column("count", sa.BigInteger),
        column("last_seen_at", TIME, server_default=NOW),
        sa.PrimaryKeyConstraint("queue", "path"),
    )
