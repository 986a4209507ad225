"""Column types, and the spellings that each accepts. Nothing is guessed, rounded or cut short."""

import re
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Decimal, InvalidOperation
from typing import Any, Literal
from uuid import UUID

from starfeed.model.times import AmbiguousError, read_time
from starfeed.model.zones import FIRST, LAST, storable

TypeName = Literal["text", "integer", "bigint", "numeric", "boolean", "date", "timestamptz", "uuid"]
NUMBERS = ("integer", "bigint", "numeric")
TIMES = ("date", "timestamptz")

PYTHON_TYPES: dict[TypeName, type] = {
    "text": str,
    "integer": int,
    "bigint": int,
    "numeric": Decimal,
    "boolean": bool,
    "date": date,
    "timestamptz": datetime,
    "uuid": UUID,
}

_BOOLEANS = dict.fromkeys(["true", "t", "1", "yes", "y"], True) | dict.fromkeys(
    ["false", "f", "0", "no", "n"], False
)
_BITS = {"integer": 31, "bigint": 63}
_MAX_DIGITS = 1000
_TOO_LONG = f'has more than {_MAX_DIGITS} digits; correct it, or use type = "text"'
# Python alone would also take a sign, `0x` or `_` in place of digits.
_UUID = re.compile(r"(?:urn:uuid:|\{)?((?:[0-9a-f]{4}-?){8})\}?", re.IGNORECASE | re.ASCII)
# As SAP and accountants write one: 19.90- and (40.00).
_NEGATIVE = re.compile(r"([\d.,].*?) ?-|\( ?([\d.,].*?) ?\)")
_GROUPS = " '\u2019\u00a0\u202f"


class ExactNumber(str):
    """The text of a number whose source has one way to write it, so no `format` applies."""

    __slots__ = ()

    def strip(self, chars: str | None = None, /) -> "ExactNumber":
        return self


def _grammar(mark: str, groups: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<group>[{groups}])(?:\d{{2,3}}(?P=group))*\d{{3}}"
    return re.compile(rf"[+-]?(?:{grouped}|\d*)(?:[{mark}]\d*)?(?:[eE][+-]?\d{{1,4}})?", re.ASCII)


_GRAMMARS = {".": _grammar(".", "," + _GROUPS), ",": _grammar(",", "." + _GROUPS)}


def number_readings(text: str) -> dict[str, Decimal]:
    """What `text` means under each decimal mark that can read it."""
    if match := _NEGATIVE.fullmatch(text):
        text = f"-{match[1] or match[2]}"
    readings = {}
    for mark, grammar in _GRAMMARS.items():
        if match := grammar.fullmatch(text):
            digits = text.replace(match["group"], "") if match["group"] else text
            try:
                readings[mark] = Decimal(digits.replace(mark, "."))
            except InvalidOperation:
                continue
    return readings


def decimal_mark(format: str) -> str:
    """A number's `format` is a sample, such as `1.234,56`; its last mark is the decimal one."""
    marks = re.findall(r"[.,]", format)
    if not marks:
        raise ValueError('a number\'s format is a sample, such as "1,234.56" or "1.234,56"')
    return str(marks[-1])


def _number(text: str, format: str | None) -> Decimal:
    if len(text) > _MAX_DIGITS:
        raise ValueError(_TOO_LONG)
    readings = number_readings(text.replace("\u2212", "-"))
    if not readings:
        raise ValueError(
            "is not a number; correct it, or use the column's replace to take a unit off, "
            "or its null if it stands for none"
        )
    if format and not isinstance(text, ExactNumber):
        if (mark := decimal_mark(format)) not in readings:
            raise ValueError(f"doesn't fit the column's format, {format}; correct one of them")
        readings = {mark: readings[mark]}
    if "," in text and len(set(readings.values())) > 1:
        raise AmbiguousError('format = "1,234.56" or format = "1.234,56"')
    number = next(iter(readings.values()))
    # It is stored, and read back as a key, with its exponent written out.
    if "e" in text.lower() and len(f"{number:f}") > _MAX_DIGITS:
        raise ValueError(_TOO_LONG)
    return number


def read_value(text: str, kind: TypeName, format: str | None, zone: tzinfo) -> Any:
    """The typed value. The ValueError's text continues a sentence that starts with the value."""
    match kind:
        case "text":
            return str(text)
        case "numeric":
            return _number(text, format)
        case "integer" | "bigint":
            if len(text) < 10 and text.isascii() and text.isdigit():
                return int(text)
            number = _number(text, format)
            if number != number.to_integral_value():
                raise ValueError('is not a whole number; correct it, or use type = "numeric"')
            if not -(2 ** _BITS[kind]) <= number < 2 ** _BITS[kind]:
                raise ValueError(f'is out of range for {kind}; correct it, or use type = "numeric"')
            return int(number)
        case "boolean":
            if text.lower() not in _BOOLEANS:
                raise ValueError("is not true or false; `map` can translate other codes")
            return _BOOLEANS[text.lower()]
        case "uuid":
            if not (match := _UUID.fullmatch(text)):
                raise ValueError("is not a UUID; correct it, or list it in the column's null")
            return UUID(match[1])
        case "date":
            moment = read_time(text, format)
            if moment.time() != time.min and moment.replace(tzinfo=UTC) != LAST:
                raise ValueError('has a time of day, which a date would lose; use "timestamptz"')
            return moment.date()
        case "timestamptz":
            return storable(read_time(text, format), zone)


def as_text(value: Any) -> str:
    """A typed value in the spelling that `read_value` reads back."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime) and value in (FIRST, LAST):
        return "infinity" if value == LAST else "-infinity"
    return value.isoformat() if isinstance(value, date) else str(value)


def canonical(value: Any) -> str:
    """One spelling for equal values: 60 and 60.00 are both `60`."""
    if isinstance(value, Decimal):
        text = format(value if value else abs(value), "f")
        return text.rstrip("0").rstrip(".") if "." in text else text
    return as_text(value.astimezone(UTC) if isinstance(value, datetime) else value)
