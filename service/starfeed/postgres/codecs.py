"""How values travel to PostgreSQL and back. Dates and times are counted from 2000."""

from datetime import UTC, date, datetime
from functools import lru_cache
from struct import Struct
from typing import Any

from asyncpg.protocol import protocol

from starfeed.model.times import TICK
from starfeed.model.zones import FIRST, LAST

# asyncpg asks of each element of an array whether it is one too. Against `abc.Iterable`, that takes
# five times as long as to encode it. So only a list or a tuple may be passed as an array.
vars(protocol)["IterableABC"] = (list, tuple)

POSTGRES_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_EPOCH_DAY = POSTGRES_EPOCH.toordinal()
_pack, _unpack = Struct(">q").pack, Struct(">q").unpack
_MAX_TIMES = 2**13
_INFINITIES = {FIRST: -(2**63), LAST: 2**63 - 1}


@lru_cache(maxsize=2**12)
def _from_date(day: date) -> bytes:
    """asyncpg's own would store 9999-12-31 and 0001-01-01 as infinities."""
    return (day.toordinal() - _EPOCH_DAY).to_bytes(4, signed=True)


@lru_cache(maxsize=2**12)
def _to_date(data: bytes) -> date:
    days = int.from_bytes(data, signed=True)
    try:
        return date.fromordinal(days + _EPOCH_DAY)
    except (OverflowError, ValueError):  # an infinity
        return date.max if days > 0 else date.min


class _Times(dict[datetime, bytes]):
    """A record's time goes into several statements. This is quicker than `lru_cache`."""

    def __missing__(self, moment: datetime) -> bytes:
        if len(self) > _MAX_TIMES:
            self.clear()
        span = moment - POSTGRES_EPOCH
        microseconds = (span.days * 86_400 + span.seconds) * 1_000_000 + span.microseconds
        self[moment] = data = _pack(_INFINITIES.get(moment, microseconds))
        return data


def _to_time(data: bytes) -> datetime:
    microseconds: int = _unpack(data)[0]
    try:
        return POSTGRES_EPOCH + TICK * microseconds
    except OverflowError:
        return LAST if microseconds > 0 else FIRST


CODECS: dict[str, dict[str, Any]] = {
    "date": {"encoder": _from_date, "decoder": _to_date},
    "timestamptz": {"encoder": _Times().__getitem__, "decoder": _to_time},
}
