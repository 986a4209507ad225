"""Watermarks: the greatest value that an incremental load has read, with its type."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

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
_LOOK_BACK_SPAN, _LOOK_BACK_COUNT = timedelta(days=1), 10_000


class Incremental(NamedTuple):
    column: str
    watermark: Any  # None before the first run
    look_back: timedelta | int | None = None

    def column_in(self, header: list[str]) -> int:
        names = [bare(each) for each in header]
        if bare(self.column) not in names:
            raise ConfigError(f"the source has no column {self.column!r} for --incremental")
        return names.index(bare(self.column))

    def start(self) -> Any:
        """Below the watermark, since a row may commit after others that have greater values."""
        mark = self.watermark
        if mark is None or not (self.look_back is None or self.look_back):
            return mark
        if isinstance(mark, bytes):  # such as SQL Server's rowversion
            return max(0, int.from_bytes(mark) - self._count()).to_bytes(len(mark))
        if isinstance(mark, date):
            return _earlier(mark, self._span())
        if not isinstance(mark, str):
            return mark - self._count()
        try:  # as SQLite keeps times. Its day comes before any time on that day.
            return _earlier(datetime.fromisoformat(mark), self._span()).isoformat()[:10]
        except ValueError:
            return None  # Nothing tells how far back other texts lie, so all is read.

    def _span(self) -> timedelta:
        if isinstance(self.look_back, int):
            raise ConfigError("--incremental's column has times; give --look-back a unit, as in 2h")
        return self.look_back or _LOOK_BACK_SPAN

    def _count(self) -> int:
        if isinstance(self.look_back, timedelta):
            raise ConfigError("--incremental's column has numbers; give --look-back no unit")
        return self.look_back or _LOOK_BACK_COUNT


def _earlier(moment: date, span: timedelta) -> date:
    if not isinstance(moment, datetime):
        span = timedelta(days=-(-span // timedelta(days=1)))
    return moment - min(span, timedelta(days=max(0, moment.toordinal() - 2)))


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
