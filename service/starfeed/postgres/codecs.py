"""How dates and times travel to and from PostgreSQL: as days and microseconds from 2000."""

from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from struct import Struct
from typing import Any

from starfeed.model.zones import FIRST, LAST

_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_EPOCH_DAY = _EPOCH.toordinal()
_pack, _unpack = Struct(">q").pack, Struct(">q").unpack
_INFINITIES = {FIRST: -(2**63), LAST: 2**63 - 1}


def _from_date(day: date) -> bytes:
    """asyncpg's own would store 9999-12-31 and 0001-01-01 as infinities."""
    return (day.toordinal() - _EPOCH_DAY).to_bytes(4, signed=True)


def _to_date(data: bytes) -> date:
    days = int.from_bytes(data, signed=True)
    try:
        return date.fromordinal(days + _EPOCH_DAY)
    except (OverflowError, ValueError):  # An infinity, in the source of a load.
        return date.max if days > 0 else date.min


@lru_cache(maxsize=2**14)
def _from_time(moment: datetime) -> bytes:
    """A record's time goes into several statements, and asyncpg's own is slow."""
    if moment.year in (1, 9999) and moment in _INFINITIES:
        return _pack(_INFINITIES[moment])
    span = moment - _EPOCH
    return _pack((span.days * 86_400 + span.seconds) * 1_000_000 + span.microseconds)


def _to_time(data: bytes) -> datetime:
    (microseconds,) = _unpack(data)
    try:
        return _EPOCH + timedelta(0, 0, microseconds)
    except OverflowError:
        return LAST if microseconds > 0 else FIRST


CODECS: dict[str, dict[str, Any]] = {
    "date": {"encoder": _from_date, "decoder": _to_date},
    "timestamptz": {"encoder": _from_time, "decoder": _to_time},
}
