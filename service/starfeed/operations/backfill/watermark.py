"""Watermarks: the greatest value that an incremental load has read, with its type."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from starfeed.errors import ConfigError
from starfeed.formats.rows.headers import bare

_TYPES: dict[type, Callable[[str], Any]] = {
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    int: int,
    float: float,
    Decimal: Decimal,
    str: str,
    bytes: bytes.fromhex,
}


def watermark_column(header: list[str], name: str) -> int:
    names = [bare(each) for each in header]
    if bare(name) not in names:
        raise ConfigError(f"the source has no column {name!r} for --incremental")
    return names.index(bare(name))


def advanced(watermark: Any, value: Any) -> Any:
    """A time still to come is a slip, and as the watermark it would hide every later row."""
    if value is None or (watermark is not None and value <= watermark):
        return watermark
    moment = value
    if isinstance(value, str):  # as SQLite keeps times
        with suppress(ValueError):
            moment = datetime.fromisoformat(value)
    now = datetime.now(UTC)
    if isinstance(moment, datetime):
        return watermark if moment.replace(tzinfo=moment.tzinfo or UTC) > now else value
    return watermark if isinstance(moment, date) and moment > now.date() else value


def stored_watermark(value: Any) -> dict[str, str] | None:
    if value is None:
        return None
    kind = next((kind for kind in _TYPES if isinstance(value, kind)), None)
    if kind is None:
        raise ConfigError("--incremental needs a column of numbers or times")
    return {"type": kind.__name__, "value": value.hex() if kind is bytes else str(value)}


def watermark_value(watermark: dict[str, str] | None) -> Any:
    readers = {kind.__name__: read for kind, read in _TYPES.items()}
    return watermark and readers[watermark["type"]](watermark["value"])
