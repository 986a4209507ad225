"""How dates and times travel to and from PostgreSQL: as days and microseconds from 2000."""

from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any

from starfeed.model.zones import FIRST, LAST

_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_EPOCH_DAY = _EPOCH.toordinal()
_INFINITIES = {FIRST: -(2**63), LAST: 2**63 - 1}


def _from_date(day: date) -> tuple[int]:
    """asyncpg's own would store 9999-12-31 and 0001-01-01 as infinities."""
    return (day.toordinal() - _EPOCH_DAY,)


def _to_date(parts: tuple[int]) -> date:
    try:
        return date.fromordinal(parts[0] + _EPOCH_DAY)
    except (OverflowError, ValueError):  # An infinity, in the source of a load.
        return date.max if parts[0] > 0 else date.min


@lru_cache(maxsize=2**14)
def _from_time(moment: datetime) -> tuple[int]:
    """A record's time goes into several statements, and asyncpg's own is slow."""
    if moment.year in (1, 9999) and moment in _INFINITIES:
        return (_INFINITIES[moment],)
    span = moment - _EPOCH
    return ((span.days * 86_400 + span.seconds) * 1_000_000 + span.microseconds,)


def _to_time(parts: tuple[int]) -> datetime:
    try:
        return _EPOCH + timedelta(0, 0, parts[0])
    except OverflowError:
        return LAST if parts[0] > 0 else FIRST


CODECS: dict[str, dict[str, Any]] = {
    "date": {"encoder": _from_date, "decoder": _to_date},
    "timestamptz": {"encoder": _from_time, "decoder": _to_time},
}
