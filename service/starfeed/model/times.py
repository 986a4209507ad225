"""Dates and times as producers and people spell them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
TICK = timedelta(microseconds=1)
# The driver stores these two instants as infinities, and reads them back without a zone.
_FIRST, _LAST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)

DAY_FIRST = "day first"
MONTH_FIRST = "month first"

_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_CLOCK = re.compile(
    r"(?:(?:T|,? +|,? at )(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([AP]M)?)?"
    r" ?(Z|UTC|GMT|(?<=[:\d M])[+-]\d\d(?::?[0-5]\d)?)?",
    re.IGNORECASE | re.ASCII,
)
_DAY = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]{1,2}"
    r"(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]{1,2}(\d{1,4})",
    re.IGNORECASE | re.ASCII,
)
# Python would read the offset of `2024-03-01+02:00`, an XML Schema date, as a time of day,
# and the half hour of `T10.5` as half a second.
_ISO = re.compile(
    r"\d{4}-?(?:\d\d-?\d\d|W\d\d-?\d)"
    r"(?:[T ]\d\d(?::?\d\d(?::?\d\d(?:[.,]\d+)?)?)?(?:Z|[+-]\d\d(?::?[0-5]\d(?::\d\d)?)?)?)?",
    re.ASCII,
)
_DURATION = re.compile(r"(\d{1,20}) *([smhdwy]|(?:second|minute|hour|day|week|year)s?)")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 366 * 86400}


class AmbiguousError(ValueError):
    def __init__(self, remedy: str) -> None:
        super().__init__(f"has more than one reading; set the column's format, as in {remedy}")


def _month(word: str) -> int:
    return next((n for n, name in enumerate(_MONTHS, 1) if name.startswith(word.lower())), 0)


def _days(first: str, second: str, third: str) -> dict[str, tuple[int, int, int]]:
    """(year, month, day) under each order of the parts."""
    if len(first) == 4 and first.isdigit():
        month = int(second) if second.isdigit() else _month(second)
        return dict.fromkeys((DAY_FIRST, MONTH_FIRST), (int(first), month, int(third)))
    if len(third) != 4:
        raise AmbiguousError('format = "%d/%m/%y"')
    if first.isdigit() and second.isdigit():
        return {
            DAY_FIRST: (int(third), int(second), int(first)),
            MONTH_FIRST: (int(third), int(first), int(second)),
        }
    day, word = (first, second) if first.isdigit() else (second, first)
    if not day.isdigit():
        return {}
    return dict.fromkeys((DAY_FIRST, MONTH_FIRST), (int(third), _month(word), int(day)))


def _clock(match: re.Match[str]) -> time:
    hours, minutes, seconds, fraction, half, offset = match.groups(default="")
    hour = int(hours or 0)
    if half:
        if not 1 <= hour <= 12:
            raise ValueError
        hour = hour % 12 + (12 if half.upper() == "PM" else 0)
    zone = UTC if offset else None
    if offset[:1] in ("+", "-"):
        span = timedelta(hours=int(offset[1:3]), minutes=int(offset[3:].lstrip(":") or 0))
        zone = timezone(-span if offset[0] == "-" else span)
    return time(hour, int(minutes or 0), int(seconds or 0), int(fraction[:6].ljust(6, "0")), zone)


def time_readings(text: str) -> dict[str, datetime]:
    """What `text` means with the day first and with the month first, where that is a real day."""
    day = _DAY.match(text)
    clock = day and _CLOCK.fullmatch(text, day.end())
    readings = {}
    if day and clock:
        for order, parts in _days(*day.groups()).items():
            with suppress(ValueError):
                readings[order] = datetime.combine(date(*parts), _clock(clock))
    return readings


def read_time(text: str, format: str | None) -> datetime:
    """The moment as written: naive unless the text has an offset."""
    if format and "%" in format:
        with suppress(ValueError, re.error):  # the latter for a format that repeats a part
            return datetime.strptime(text, format)  # noqa: DTZ007
    if _ISO.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    elif format and "%" in format:
        raise ValueError(f"doesn't fit the column's format, {format}")
    readings = time_readings(text)
    if format in (DAY_FIRST, MONTH_FIRST):
        readings = {order: moment for order, moment in readings.items() if order == format}
    if not readings:
        raise ValueError("is not a date or time; write ISO 8601, or set the column's format")
    if len(set(readings.values())) > 1:
        raise AmbiguousError(f'format = "{DAY_FIRST}" or format = "%m/%d/%Y"')
    return next(iter(readings.values()))


def start_of(day: date, zone: tzinfo) -> datetime:
    """The day's first instant. Where clocks change at midnight, the one that PostgreSQL takes."""
    midnight = datetime.combine(day, time.min, zone)
    return max(midnight.astimezone(UTC), midnight.replace(fold=1).astimezone(UTC))


def in_zone(moment: datetime, zone: tzinfo) -> datetime:
    if moment.tzinfo is not None:
        return moment
    local = moment.replace(tzinfo=zone)
    if local.utcoffset() == local.replace(fold=1).utcoffset():
        return local
    if moment.time() == time.min:
        return start_of(moment.date(), zone)
    raise ValueError(f"is skipped or repeated when the clocks change in {zone}; add its offset")


def storable(moment: datetime, zone: tzinfo) -> datetime:
    """The moment in UTC, if it has a day both there and in the warehouse's zone."""
    with suppress(OverflowError):
        instant = in_zone(moment, zone).astimezone(UTC)
        instant.astimezone(zone)
        if _FIRST < instant < _LAST:
            return instant
    raise ValueError(
        "is at or past an end of the years 1 to 9999, in UTC or the model's zone; "
        "if it stands for no time, leave it empty"
    )


def instant(as_of: date, zone: tzinfo) -> datetime:
    return as_of if isinstance(as_of, datetime) else start_of(as_of, zone)


def read_duration(text: str) -> timedelta | None:
    """A count and a unit, such as `90m` or `2 days`. None for any other text."""
    match = _DURATION.fullmatch(text)
    try:
        return timedelta(seconds=int(match[1]) * _SECONDS[match[2][0]]) if match else None
    except OverflowError:
        return None
