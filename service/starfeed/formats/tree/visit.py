"""What the walks over one message share."""

from collections import Counter
from functools import cached_property
from typing import Any

from starfeed.formats.raw import Meter
from starfeed.formats.tree.node import Element
from starfeed.model.envelope import Envelope
from starfeed.model.field import Piece, Slot
from starfeed.model.properties import as_stored

# What each ancestor gave to the paths that climb to it, since all its records ask the same.
Above = dict[object, Any]


class Thorough:
    """What only the thorough search needs, so that the usual message doesn't pay for it."""

    def __init__(self, envelope: Envelope | None, max_weight: float) -> None:
        self.meter = Meter(max_weight)
        self._envelope = envelope
        self.queue = envelope.origin.queue if envelope else None
        self.read: set[Element] = set()  # for their text
        self.touched: set[Element] = set()  # for an attribute
        self.outranked: set[Element] = set()  # by a namesake

    @cached_property
    def properties(self) -> dict[str, Any]:
        """As a reject stores them, so that its replay reads the same."""
        stored: dict[str, Any] = as_stored(dict(self._envelope.headers())) if self._envelope else {}
        return stored


class Pass:
    __slots__ = (
        "_thorough",
        "above",
        "envelope",
        "lines",
        "max_weight",
        "missed",
        "unsure",
        "visited",
    )

    def __init__(self, above: Above, envelope: Envelope | None, max_weight: float) -> None:
        self.above, self.envelope, self.max_weight = above, envelope, max_weight
        # Most elements are read, so it is the others that are noted, for each visit.
        self.visited: list[Element] = []
        self.missed: list[Element] = []
        self._thorough: Thorough | None = None
        # Of the record in hand. In `unsure`, None stands for its lines.
        self.lines: list[Element] = []
        self.unsure: set[Slot | Piece | None] | None = None

    def doubt(self, *places: Slot | Piece | None) -> None:
        """Leaves these to the thorough search."""
        if self.unsure is None:
            self.unsure = set()
        self.unsure.update(places)

    @property
    def thorough(self) -> Thorough:
        if self._thorough is None:
            self._thorough = Thorough(self.envelope, self.max_weight)
        return self._thorough

    def seen(self) -> set[Element]:
        """The elements that some walk has read."""
        visits, misses = Counter(self.visited), Counter(self.missed)
        children = (c for parent, n in visits.items() for c in parent if misses.get(c, 0) < n)
        seen = {*visits, *children}
        if thorough := self._thorough:
            return (seen - thorough.outranked) | thorough.read | thorough.touched
        return seen

    def covers(self, root: Element) -> bool:
        """A quick test that all was read, which the usual message passes."""
        if self.missed or (self._thorough and self._thorough.outranked):
            return False
        return self.visited[0] is root or set(self.visited).issuperset(root)
