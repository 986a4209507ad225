"""The model file's keys, as the user writes them."""

import hashlib
import json
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from starfeed.model.times import read_duration
from starfeed.model.values import TypeName

Scalar = bool | int | float | str | datetime | date


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _duration(value: Any) -> Any:
    span = read_duration(value) if isinstance(value, str) else None
    return value if span is None else span


Names = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)]
Duration = Annotated[timedelta, Field(ge=timedelta(0)), BeforeValidator(_duration)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class SourceSpec(Section):
    """Where a record's `time`, `sequence` or `deleted` flag is, and how it is spelled."""

    from_: str = Field(alias="from")
    format: str | None = None
    map: dict[str, Scalar] | None = None


Source = Annotated[SourceSpec, BeforeValidator(lambda v: {"from": v} if isinstance(v, str) else v)]


class ColumnSpec(Section):
    from_: Names | None = Field(default=None, alias="from")
    type: TypeName | None = None
    required: bool | None = None
    max_length: int | None = Field(default=None, ge=1)
    format: str | None = None
    map: dict[str, Scalar] | None = None
    dimension: str | None = None
    date_key: bool = False
    sql: str | None = None


class AttributeSpec(ColumnSpec):
    scd: Literal[0, 1, 2] = 2
    scope: Literal["member", "version"] = "member"
    on_change: Literal["ignore", "reject"] = "ignore"
    previous: bool = False
    current: bool = False
    inferred: Scalar | None = None


class TableSpec(Section):
    queue: str | None = Field(default=None, min_length=1, max_length=255)
    record: str | None = None
    where: dict[
        str, Annotated[tuple[Scalar, ...], BeforeValidator(_listed), Field(min_length=1)]
    ] = {}
    key: Names
    time: Source | None = None
    sequence: Source | None = None
    deleted: Source | None = None
    max_future: Duration = timedelta(days=1)


class DimensionSpec(TableSpec):
    columns: dict[str, AttributeSpec]
    absent: Literal["keep", "null"] = "keep"
    first_valid_from: str | datetime | date | None = None


class LinesSpec(Section):
    record: str
    columns: dict[str, ColumnSpec]


class FactSpec(TableSpec):
    as_of: str
    columns: dict[str, ColumnSpec]
    lines: LinesSpec | None = None


class QueueSpec(Section):
    exchange: str | None = None
    routing_key: Names | None = None
    encoding: str | None = None
    ordering: Literal["queue", "event_time"] = "queue"
    unread: Literal["count", "reject"] = "count"


class WarehouseSpec(Section):
    schema_: str = Field(default="dw", alias="schema")
    etl_schema: str = "etl"
    timezone: str = "UTC"
    foreign_keys: bool = False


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
