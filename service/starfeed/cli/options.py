"""Flags that several commands take, and what they set up."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from starfeed.errors import ConfigError
from starfeed.model.envelope import Span
from starfeed.model.load import load_model
from starfeed.model.star import Star
from starfeed.model.times import EPOCH, read_duration
from starfeed.model.values import read_value
from starfeed.model.zones import finite
from starfeed.settings import Settings, read_settings


def _setting(flag: str, metavar: str, what: str) -> Any:
    variable = "STARFEED_" + flag.upper().replace("-", "_")
    return Option(f"--{flag}", metavar=metavar, help=f"{what} Overrides {variable}.")


DatabaseUrl = Annotated[str | None, _setting("database-url", "URL", "A libpq URL.")]
AmqpUrl = Annotated[str | None, _setting("amqp-url", "URL", "An amqp or amqps URL.")]
Model = Annotated[Path | None, _setting("model", "FILE", "The model file.")]
MetricsAddress = Annotated[str | None, _setting("metrics-address", "HOST:PORT", "For /metrics.")]
BatchSize = Annotated[int | None, _setting("batch-size", "N", "The most in one transaction.")]
Processes = Annotated[int | None, _setting("processes", "N", "The most to work in.")]
KeyRange = Annotated[str | None, _setting("key-range", "LOW-HIGH", "The surrogate keys to use.")]
DimensionName = Annotated[str, Argument(metavar="DIMENSION", help="Its name in the model.")]
TableName = Annotated[str, Argument(metavar="TABLE", help="A dimension or a fact.")]
MemberKey = Annotated[list[str], Argument(metavar="KEY...", help="Each part of the business key.")]
DryRun = Annotated[bool, Option("--dry-run", help="Report, and change nothing.")]
Queue = Annotated[str | None, Option(help="Those from this queue.")]
Since = Annotated[str | None, Option(help="Those since a time, or a span such as 90m, 2h or 7d.")]
Until = Annotated[str | None, Option(help="Those before a time, or before such a span ago.")]
Limit = Annotated[int, Option(min=1, help="The most to show.")]
Unlimited = Annotated[bool, Option("--all", help="Without a limit.")]
BEYOND_LIMIT = "There are older ones too; raise --limit, or pass --all."
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def configure(*, needs_hooks: bool = True, **flags: Any) -> tuple[Settings, Star]:
    settings = read_settings(**flags)
    return settings, load_model(settings.model, needs_hooks)


def read_file(path: Path) -> bytes:
    try:
        return sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path} can't be read: {error.strerror}") from None


def read_moment(flag: str, text: str, star: Star) -> datetime:
    try:
        moment = finite(read_value(text, "timestamptz", None, star.zone))
    except ValueError:
        raise ConfigError(f"{flag} {text!r} is no clear time; write 2024-03-01T10:00:00Z") from None
    return moment


def read_past(flag: str, text: str | None, star: Star) -> datetime | None:
    """A time, or a span before now."""
    if text is None:
        return None
    if (span := read_duration(text)) is None:
        return read_moment(flag, text, star)
    now = datetime.now(UTC)
    return now - min(span, now - EPOCH)


def read_span(star: Star, queue: str | None, since: str | None, until: str | None) -> Span:
    span = Span(queue, read_past("--since", since, star), read_past("--until", until, star))
    if span.since and span.until and span.until <= span.since:
        raise ConfigError("--until is not after --since; swap them")
    return span
