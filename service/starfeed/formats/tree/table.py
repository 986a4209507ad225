"""Finds one table's texts in a record element."""

from collections.abc import Iterable, Sequence

from starfeed.formats.json.nodes import Node, Null, roots_of
from starfeed.formats.records import Builder
from starfeed.formats.tree.node import Element
from starfeed.formats.tree.walk import Pass, Walk, outermost
from starfeed.formats.values import Raw
from starfeed.model.paths import Path
from starfeed.model.weight import row_weight


def records_in(top: Element, record: Path) -> Iterable[Element]:
    if not isinstance(top, Node):
        return outermost(top, record)
    found = (each for root in roots_of(top) for each in outermost(root, record))
    return [each for each in found if type(each) is not Null]


class TableReader:
    def __init__(self, builder: Builder) -> None:
        self.builder, self.table = builder, builder.table
        table = builder.table
        self.paths = {s: path for s, path in table.paths.items() if s not in table.line_slots}
        self._walk = Walk(self.paths.items(), table.lines)
        self._line_walk = Walk((name, field.path) for name, field in table.line_slots.items())
        self.row_weight = row_weight(table)
        # Whether a value that is sent once may be stored many times.
        self.repeats = bool(table.lines) or any(path.up for path in self.paths.values())

    def read(self, element: Element, shared: Pass) -> tuple[Raw, Sequence[Raw]]:
        """The record's texts and its lines'. Its faults are left in `shared`."""
        if shared.faults:
            shared.faults = []
        if self.table.lines is None:
            return self._walk.read(element, shared), ()
        shared.lines = []
        raw, read_line = self._walk.read(element, shared), self._line_walk.read
        return raw, [read_line(line, shared) for line in shared.lines if type(line) is not Null]
