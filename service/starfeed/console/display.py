"""Figures, times and values as people read them."""

from datetime import UTC, datetime
from typing import Any

from starfeed.model.text import printable
from starfeed.model.values import as_text

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or not value else f"{value:.3g}"


def duration(seconds: float) -> str:
    for unit, size in _UNITS:
        if seconds >= size:
            return f"{number(round(seconds / size, 1))} {unit}"
    return f"{seconds * 1000:.0f} ms" if seconds > 0 else "0 s"


def moment(value: datetime) -> str:
    return value.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "seconds")


def ago(then: datetime | None, now: datetime) -> str:
    return f"{duration((now - then).total_seconds())} ago" if then else "never"


def visible(value: Any) -> str:
    return printable(as_text(value), kept="\n\r\t")
