"""Dates and times under a declared format: a `strptime` pattern, or a count since 1970."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache

# The microseconds in each unit.
EPOCHS = {"epoch s": 10**6, "epoch ms": 1000, "epoch us": 1, "epoch days": 86_400 * 10**6}

_COUNT = re.compile(r"[+-]?\d{1,20}(?:\.\d{1,20})?(?:[eE][+-]?\d\d?)?", re.ASCII)
_WIDTHS = {"%Y": 4, "%G": 4, "%j": 3, "%u": 1, "%w": 1} | {
    f"%{letter}": 2 for letter in "ymdHIMSUWV"
}


def read_epoch(text: str, format: str) -> datetime | None:
    """None if the text is no number. A count of days names a day, so it has no zone."""
    if not _COUNT.fullmatch(text):
        return None
    count, parts = Decimal(text).as_integer_ratio()
    try:
        span = timedelta(microseconds=count * EPOCHS[format] // parts)
        moment = datetime.fromtimestamp(0, UTC) + span
    except OverflowError:
        raise ValueError(
            f'is outside the years 1 to 9999 as "{format}"; set the format to its real unit'
        ) from None
    return moment.replace(tzinfo=None) if format == "epoch days" else moment


@lru_cache(maxsize=1024)
def _shape(pattern: str) -> re.Pattern[str]:
    """strptime takes 2024111 for %Y%m%d. Here, numbers that touch must have every digit."""
    tokens = re.findall(r"%.|\s+|.", pattern, re.DOTALL)
    pieces = []
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if width := _WIDTHS.get(token):
            touches = before in _WIDTHS or after in (*_WIDTHS, "%f")
            digits = rf"\d{{{width}}}" if touches else rf" ?\d{{1,{width}}}"
            pieces.append(f"({digits})" if token == "%H" else digits)
        elif token.startswith("%"):
            pieces.append(r"\d{1,6}" if token == "%f" else r"(?!\d).{1,40}?|.{5,40}?")
        else:
            pieces.append(r"\s+" if token.isspace() else re.escape(token))
    return re.compile("".join(f"(?:{piece})" for piece in pieces), re.IGNORECASE)


def read_pattern(text: str, pattern: str) -> datetime | None:
    """None if the text doesn't fit."""
    if not (shape := _shape(pattern).fullmatch(text)):
        return None
    with suppress(ValueError, re.error):  # the latter for a pattern that repeats a part
        if shape.groups()[:1] != ("24",):
            return datetime.strptime(text, pattern)  # noqa: DTZ007
        midnight = f"{text[: shape.start(1)]}00{text[shape.end(1) :]}"
        return end_of_day(datetime.strptime(midnight, pattern))  # noqa: DTZ007
    return None


def end_of_day(midnight: datetime) -> datetime:
    """For a time that had 24 as its hour, and was read with 0."""
    if midnight.time() != time.min:
        raise ValueError("is past 24:00")
    with suppress(OverflowError):
        return midnight + timedelta(days=1)
    return datetime.combine(midnight, time.max, midnight.tzinfo)
