"""The model file's keys, as the user writes them."""

import hashlib
import json
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictBool

from starfeed.model.column_spec import (
    AttributeSpec,
    ColumnSpec,
    ControlKey,
    Description,
    Duration,
    Markers,
    Names,
    Retention,
    Scalar,
    Section,
    listed,
)

Where = dict[str, Annotated[tuple[Scalar, ...], BeforeValidator(listed), Field(min_length=1)]]
# A `from`, or a table of keys. They are checked once they are laid over the column's own.
Overrides = dict[
    str,
    Annotated[dict[str, Any], BeforeValidator(lambda v: v if isinstance(v, dict) else {"from": v})],
]


class SourceLinesSpec(Section):
    record: str | None = None
    deleted: ControlKey | Literal[False] | None = None
    columns: Overrides = {}


class SourceSpec(Section):
    """Another kind of message for a table. What it leaves at None is the table's own."""

    queue: str | None = Field(default=None, min_length=1, max_length=255)
    record: str | None = None
    where: Where | None = None
    time: ControlKey | Literal[False] | None = None
    sequence: ControlKey | Literal[False] | None = None
    deleted: ControlKey | StrictBool | None = None
    absent: Literal["keep", "null"] | None = None
    timezone: str | None = None
    columns: Overrides = {}
    lines: SourceLinesSpec | Literal[False] | None = None


class TableSpec(Section):
    queue: str | None = Field(default=None, min_length=1, max_length=255)
    record: str | None = None
    where: Where = {}
    key: Names
    time: ControlKey | None = None
    sequence: ControlKey | None = None
    deleted: ControlKey | StrictBool | None = None
    max_future: Duration = timedelta(days=1)
    timezone: str | None = None
    sources: tuple[SourceSpec, ...] = ()
    was: str | None = None
    description: Description | None = None


class DimensionSpec(TableSpec):
    columns: dict[str, AttributeSpec]
    absent: Literal["keep", "null"] = "keep"
    first_valid_from: str | datetime | date | None = None


class LinesSpec(Section):
    record: str
    key: Names | None = None
    deleted: ControlKey | None = None
    columns: dict[str, ColumnSpec]


class FactSpec(TableSpec):
    as_of: str
    columns: dict[str, ColumnSpec]
    absent: Literal["keep", "null"] = "null"
    lines: LinesSpec | None = None


class QueueSpec(Section):
    exchange: str | None = None
    routing_key: Names | None = None
    call: str | None = None
    format: Literal["xml", "json"] | None = None
    encoding: str | None = None
    ordering: Literal["queue", "event_time"] = "queue"
    unread: Literal["count", "reject"] = "count"
    null: Markers = ()
    keep: Markers = ()
    keep_messages: Retention | None = None  # None leaves it to the warehouse


class WarehouseSpec(Section):
    schema_: str = Field(default="dw", alias="schema")
    etl_schema: str = "etl"
    timezone: str = "UTC"
    clock_change: Literal["earlier", "later"] | None = None
    foreign_keys: bool = False
    keep_messages: Retention = timedelta(days=90)


class ModelFile(Section):
    warehouse: WarehouseSpec = WarehouseSpec()
    dimensions: dict[str, DimensionSpec] = {}
    facts: dict[str, FactSpec] = {}
    queues: dict[str, QueueSpec] = {}

    def stored(self) -> str:
        # Without defaults, so that a key which a later release adds doesn't change the hash.
        return self.model_dump_json(by_alias=True, exclude_defaults=True)

    def hash(self) -> str:
        canonical = json.dumps(json.loads(self.stored()), sort_keys=True)
        return hashlib.sha256(canonical.encode()).hexdigest()[:16]
