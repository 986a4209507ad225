"""What every source gives a load."""

from collections.abc import Callable, Iterator
from typing import Protocol

from starfeed.model.envelope import Envelope
from starfeed.model.load_options import LoadOptions


class Source(Protocol):
    options: LoadOptions
    notes: list[str]  # for the closing summary
    watermark: dict[str, str] | None  # the new one
    groups_facts: bool  # all that it has under one fact key and time comes in one envelope

    def envelopes(self, progress: Callable[[float], None]) -> Iterator[tuple[Envelope, int]]:
        """Each with about how many bytes it has. May be called again, for another pass.

        An envelope must be decoded before the next is taken, since its source may be gone by then.
        """
