"""Finds members in a rejected XML or JSON body, and blanks their values."""

from collections.abc import Container, Iterator, Sequence

from lxml import etree

from starfeed.formats.body.opener import Salvage
from starfeed.formats.interface import Member
from starfeed.formats.json.nodes import Node
from starfeed.formats.json.writer import as_json
from starfeed.formats.tree.node import NIL, Element
from starfeed.formats.tree.table import TableReader, records_in
from starfeed.formats.tree.walk import Pass, Walk
from starfeed.model.paths import loose


class TreeInspection:
    def __init__(self, tables: Sequence[TableReader], salvage: Salvage) -> None:
        self._tables = tables
        self._root, self.is_sound, self.text = salvage

    def members(self) -> Iterator[Member]:
        return (member for member, _ in self._records())

    def _records(self) -> Iterator[tuple[Member, Element]]:
        for reader in self._tables:
            if self._root is not None and not reader.table.as_of:
                shared = Pass({})
                for element in records_in(self._root, reader.table.record):
                    yield reader.builder.member(reader.read(element, shared)[0]), element

    def redacted(self, erased: Container[Member]) -> bytes:
        assert self._root is not None
        places = [(member[0], element) for member, element in self._records() if member in erased]
        for table in {table for table, _ in places}:
            self._blank(self._root, table, [element for each, element in places if each == table])
        if isinstance(self._root, Node):
            return as_json(self._root)
        assert etree.iselement(self._root)
        return etree.tostring(self._root, encoding="utf-8")

    def _blank(self, root: Element, dimension: str, records: list[Element]) -> None:
        """Empties all in the records that neither their keys nor another table needs."""
        needed, doomed = Pass({}), Pass({})
        attributes = {loose(NIL)}
        for reader in self._tables:
            table, is_erased = reader.table, reader.table.table == dimension
            gone = {field.name for field in table.attributes} if is_erased else set()
            kept = [(slot, path) for slot, path in table.paths.items() if slot not in gone]
            for path in (table.record, *(path for _, path in kept)):
                attributes.update(step.name for step in path.steps[-1:])
                attributes.update(step.test[0].name for step in path.steps if step.test)
            walk = Walk(kept)
            for element in records_in(root, table.record):
                walk.read(element, needed) if is_erased else reader.read(element, needed)
            for record in records if is_erased else ():  # Its values may lie above it too.
                reader.read(record, doomed)
        kept_elements = needed.seen()
        for element in doomed.seen().union(*(record.iter() for record in records)):
            if element.tail:
                element.tail = None
            if element not in kept_elements:
                element.text = None
            for name in [name for name in element.keys() if loose(name) not in attributes]:  # noqa: SIM118
                del element.attrib[name]
