"""Finds one table's records in a tree, and their texts."""

from collections.abc import Container, Sequence

from starfeed.formats.raw import Raw
from starfeed.formats.records import Builder
from starfeed.formats.tree.finder import RecordFinder
from starfeed.formats.tree.node import Element
from starfeed.formats.tree.visit import Pass
from starfeed.formats.tree.walk import Walk
from starfeed.model.field import Slot
from starfeed.model.weight import row_weight


class TableReader:
    def __init__(self, builder: Builder) -> None:
        self.builder, self.table = builder, builder.table
        table = builder.table
        self.records = RecordFinder(table.record.paths).outermost
        own = [slot for slot in table.sought if slot not in table.line_slots]
        self._walk, self._line_walk = Walk(table, own, table.lines), Walk(table, table.line_slots)
        self._key_walk = Walk(table, table.key)
        self.row_weight = row_weight(table)
        # Whether a value that is sent once may be stored many times.
        self.repeats = bool(table.lines) or any(path.up for path in table.paths.values())
        # Whether even a short body may give much text.
        self.makes_text = self._walk.makes_text or self._line_walk.makes_text

    def read(self, element: Element, shared: Pass) -> tuple[Raw, Sequence[Raw]]:
        """The record's texts and its lines'."""
        if self.table.lines is None:
            return self._walk.read(element, shared), ()
        shared.lines = []
        raw, read_line = self._walk.read(element, shared), self._line_walk.read
        return raw, [read_line(line, shared) for line in shared.lines]

    def keys(self, element: Element, shared: Pass) -> tuple[Raw, Sequence[Raw]]:
        """As much of `read` as tells whom the record is about."""
        if self.table.personal:
            return self.read(element, shared)
        return self._key_walk.read(element, shared), ()

    def search(self, element: Element, shared: Pass, but: Container[Slot] = ()) -> set[Slot]:
        """See `Walk.search`."""
        matched = self._walk.search(element, shared, but)
        lines = shared.lines if self.table.lines else ()
        return matched.union(*[self._line_walk.search(line, shared, but) for line in lines])


def stored_text(raw: Raw, lines: Sequence[Raw]) -> int:
    """A value that many records or lines share is sent once, but stored for each of them."""
    return _size(raw) * (len(lines) or 1) + sum(map(_size, lines))


def _size(raw: Raw) -> int:
    return len("".join([text for text in raw.values() if text]).encode(errors="replace"))
