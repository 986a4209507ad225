"""What a format does. A new one implements `Reader`, and gets a line in `readers.py`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Protocol

from starfeed.model.envelope import Envelope
from starfeed.model.personal import Erased
from starfeed.model.records import Reading, Sighting


class Inspection(Protocol):
    """A look into a rejected body, which may be broken in any way."""

    is_sound: bool  # False if it can't be taken apart, so that `sightings` may miss some
    has_sure_keys: bool  # they miss none, as in a sound body, or in rows that begin with their key
    text: str  # unpacked and decoded, as far as it can be

    def sightings(self) -> Iterator[Sighting]:
        """One for each record."""

    def redacted(self, erased: Erased) -> bytes:
        """The body without those values, as plain UTF-8. It must be sound."""

    def properties(self, erased: Erased) -> dict[str, Any]:
        """The AMQP properties that the model reads, but for those values."""


class Reader(Protocol):
    """Reads the bodies of one origin. It finds each record's texts, and a `Builder` types them."""

    def read(self, envelope: Envelope, now: datetime, max_weight: int) -> Reading:
        """Raises RejectionError for a bad body, and nothing else. `now` is for `max_future`."""

    def inspect(self, envelope: Envelope) -> Inspection:
        """Never raises."""
