"""What a format does. A new one implements `Reader`, and gets a line in `readers.py`."""

from collections.abc import Container, Iterator
from datetime import datetime
from typing import Any, Protocol

from starfeed.model.envelope import Envelope
from starfeed.model.records import Reading

Member = tuple[str, str | None]  # a dimension's table, and the business key if it can be read


class Inspection(Protocol):
    """A look into a rejected body, which may be broken in any way."""

    is_sound: bool  # False if it can't be taken apart, so that `members` may miss some
    text: str  # unpacked and decoded, as far as it can be

    def members(self) -> Iterator[Member]:
        """Those that the body has a record of."""

    def redacted(self, erased: Container[Member]) -> bytes:
        """The body without those members' values, as plain UTF-8. It must be sound."""

    def properties(self, erased: Container[Member]) -> dict[str, Any]:
        """The AMQP properties that the model reads, but for those members' values."""


class Reader(Protocol):
    """Reads the bodies of one origin. It finds each record's texts, and a `Builder` types them."""

    def read(self, envelope: Envelope, now: datetime, max_weight: int) -> Reading:
        """Raises RejectionError for a bad body, and nothing else. `now` is for `max_future`."""

    def inspect(self, envelope: Envelope) -> Inspection:
        """Never raises."""
