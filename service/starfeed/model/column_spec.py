"""A column's keys in the model file, as the user writes them."""

import re
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from starfeed.model.field import Many
from starfeed.model.times import read_duration
from starfeed.model.values import TypeName

Scalar = bool | int | float | str | datetime | date


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _duration(value: Any) -> Any:
    span = read_duration(value) if isinstance(value, str) else None
    return value if span is None else span


def _retention(value: Any) -> Any:
    if value == "0" or (value == 0 and value is not False):
        return timedelta(0)
    span = _duration(value)
    # A stored model has it as ISO 8601 does. A bare number could be in any unit.
    if not (isinstance(span, timedelta) or re.fullmatch(r"forever|P[\dYMDTHS]+", str(span))):
        raise ValueError
    return span


Names = Annotated[tuple[str, ...], BeforeValidator(listed), Field(min_length=1)]
Markers = Annotated[tuple[Scalar, ...], BeforeValidator(listed)]
Duration = Annotated[timedelta, Field(ge=timedelta(0)), BeforeValidator(_duration)]
Description = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Retention = Annotated[timedelta | Literal["forever"], BeforeValidator(_retention)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ReadingSpec(Section):
    """The keys that lead from a message to a value, after `from`, in the order in which they do."""

    value: Scalar | None = None
    null: Markers | None = None
    keep: Markers | None = None
    replace: Annotated[tuple[tuple[str, str], ...], Field(min_length=1)] | None = None
    case: Literal["lower", "upper"] | None = None
    call: str | None = None
    map: dict[str, Scalar] | None = None
    format: str | None = None
    many: Many | None = None
    separator: str | None = None
    min: Scalar | None = None
    max: Scalar | None = None
    pattern: str | None = None


class ControlSpec(ReadingSpec):
    """Where a record's `time`, `sequence` or `deleted` flag is, and how it is written."""

    from_: str | None = Field(default=None, alias="from")


ControlKey = Annotated[
    ControlSpec, BeforeValidator(lambda v: {"from": v} if isinstance(v, str) else v)
]


class ColumnSpec(ReadingSpec):
    from_: Names | Literal[False] | None = Field(default=None, alias="from")
    type: TypeName | None = None
    required: bool | None = None
    max_length: int | None = Field(default=None, ge=1)
    default: Scalar | None = None
    dimension: str | None = None
    date_key: bool = False
    sql: str | None = None
    was: str | None = None
    personal: str | None = None
    description: Description | None = None


class AttributeSpec(ColumnSpec):
    scd: Literal[0, 1, 2] = 2
    scope: Literal["member", "version"] = "member"
    on_change: Literal["ignore", "reject"] = "ignore"
    previous: bool = False
    current: bool = False
    inferred: Scalar | None = None
    follow: Literal["versions", "latest"] | None = None


# What another source of a table can't change: how a column is stored, and its history.
STORAGE_KEYS = {
    "type",
    "default",
    "dimension",
    "date_key",
    "sql",
    "required",
    "was",
    "personal",
    "description",
} | (AttributeSpec.model_fields.keys() - ColumnSpec.model_fields.keys())
