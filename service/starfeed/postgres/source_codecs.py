"""How a load's query reads the types that the driver would otherwise alter."""

from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from typing import Any

from starfeed.model.times import TICK
from starfeed.model.zones import FIRST, LAST
from starfeed.postgres.codecs import CODECS, POSTGRES_EPOCH

_DAY = 86_400 * 10**6  # in microseconds
_IN_PYTHON = range((FIRST - POSTGRES_EPOCH) // TICK, (LAST - POSTGRES_EPOCH) // TICK + 1)
_DATE, _TIME = CODECS["date"], CODECS["timestamptz"]


class FarTime(str):
    """A date or time in a year that Python has no room for, as PostgreSQL would write it."""


def _far(microseconds: int, clock: str) -> FarTime:
    cycles, rest = divmod(microseconds, 146_097 * _DAY)  # The calendar repeats every 400 years.
    moment = POSTGRES_EPOCH + TICK * rest
    year = moment.year + 400 * cycles
    text = f"{year if year > 0 else 1 - year:04}-{moment:%m-%d{clock}}"
    return FarTime(text if year > 0 else f"{text} BC")


def _date(data: bytes) -> date | FarTime:
    days = int.from_bytes(data, signed=True)
    is_usual = days * _DAY in _IN_PYTHON or abs(days) >= 2**31 - 1  # or an infinity
    return _DATE["decoder"](data) if is_usual else _far(days * _DAY, "")


def _time(zone: str, data: bytes) -> datetime | FarTime:
    microseconds = int.from_bytes(data, signed=True)
    if microseconds not in _IN_PYTHON and abs(microseconds) < 2**63 - 1:
        return _far(microseconds, f" %T{zone}")
    moment: datetime = _TIME["decoder"](data)
    return moment if zone else moment.replace(tzinfo=None)


SOURCE_CODECS: dict[str, dict[str, Any]] = {
    "float4": {"encoder": str, "decoder": Decimal},  # or 9.99 would be 9.989999771118164
    "interval": {"encoder": str, "decoder": str},  # or a month would be 30 days
    "date": _DATE | {"decoder": _date, "format": "binary"},
    "timestamptz": _TIME | {"decoder": partial(_time, "+00"), "format": "binary"},
    "timestamp": {
        "encoder": lambda moment: _TIME["encoder"](moment.replace(tzinfo=UTC)),
        "decoder": partial(_time, ""),
        "format": "binary",
    },
}
