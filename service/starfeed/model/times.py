"""Dates and times as producers and people spell them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from starfeed.model.time_formats import EPOCHS, end_of_day, read_epoch, read_pattern
from starfeed.model.zones import INFINITIES, start_of

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
TICK = timedelta(microseconds=1)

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
    r"(?:[T ](?P<hour>\d\d)(?::?\d\d(?::?\d\d(?:[.,]\d+)?)?)?"
    r"(?:Z|[+-]\d\d(?::?[0-5]\d(?::\d\d)?)?)?)?",
    re.ASCII,
)
_ZEROS = re.compile(
    r"(?:0000[-/.]?00[-/.]?00|00[-/.]00[-/.]0000)(?:[T ]?00:?00(?::?00(?:\.0+)?)?)?(?:Z|\+00:?00)?"
)
# What a bare number may be, by how many digits it has.
_COMPACT = {12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_UNITS = {5: "days", 11: "s", 14: "ms", 17: "us"}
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


def is_no_date(text: str, format: str | None) -> bool:
    """Whether it is all zeros, as MySQL and SAP write a date that they don't have."""
    return format not in EPOCHS and bool(_ZEROS.fullmatch(text))


def read_time(text: str, format: str | None) -> datetime:
    """The moment as written: naive unless the text has an offset."""
    if text.lower() in INFINITIES:
        return INFINITIES[text.lower()]
    if format and format not in (DAY_FIRST, MONTH_FIRST):
        return _declared(text, format)
    if moment := _iso(text):
        return moment
    readings = time_readings(text)
    if format:
        readings = {order: moment for order, moment in readings.items() if order == format}
    if not readings:
        raise ValueError(f"is not a date or time; {_advice(text)}")
    if len(set(readings.values())) > 1:
        raise AmbiguousError(f'format = "{DAY_FIRST}" or format = "%m/%d/%Y"')
    return next(iter(readings.values()))


def _iso(text: str) -> datetime | None:
    if match := _ISO.fullmatch(text):
        with suppress(ValueError):
            if match["hour"] != "24":
                return datetime.fromisoformat(text)
            start, end = match.span("hour")
            return end_of_day(datetime.fromisoformat(f"{text[:start]}00{text[end:]}"))
    return None


def _declared(text: str, format: str) -> datetime:
    moment = read_epoch(text, format) if format in EPOCHS else read_pattern(text, format)
    # ISO 8601 with its hyphens can mean nothing else, and is how a query or a person gives a time.
    if not moment and text[4:5] == "-" and not format.startswith("%Y-%d"):
        moment = _iso(text)
    if not moment:
        raise ValueError(f"doesn't fit the column's format, {format}; correct one of them")
    return moment


def _advice(text: str) -> str:
    digits = text.removeprefix("-").partition(".")[0]
    if not digits.isdigit():
        return "write ISO 8601, or set the column's format to a pattern, such as %d.%m.%Y %H:%M"
    if len(text) in _COMPACT and read_pattern(text, _COMPACT[len(text)]):
        return f'set format = "{_COMPACT[len(text)]}"'
    unit = next((unit for most, unit in _UNITS.items() if len(digits) <= most), None)
    if not unit or len(digits) == len("YYYYMMDD"):
        return "correct it, or list it in the column's null"
    return f'if it counts from 1970, set format = "epoch {unit}"'


def instant(as_of: date, zone: tzinfo) -> datetime:
    return as_of if isinstance(as_of, datetime) else start_of(as_of, zone)


def read_duration(text: str) -> timedelta | None:
    """A count and a unit, such as `90m` or `2 days`. None for any other text."""
    match = _DURATION.fullmatch(text)
    try:
        return timedelta(seconds=int(match[1]) * _SECONDS[match[2][0]]) if match else None
    except OverflowError:
        return None
