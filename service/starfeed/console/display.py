"""Figures, times and values as people read them."""

from datetime import UTC, datetime
from typing import Any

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


def visible(value: Any) -> str:
    """Control and direction codes are spelled out, or they could disguise the text around them."""
    return "".join(
        c if c.isprintable() or c in "\n\r\t" else c.encode("unicode_escape").decode()
        for c in as_text(value)
    )
