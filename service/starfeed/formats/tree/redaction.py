"""Finds members in a rejected XML body, and blanks their values."""

from collections.abc import Container, Iterator, Sequence

from lxml import etree

from starfeed.errors import RejectionError
from starfeed.formats.interface import Member
from starfeed.formats.tree.node import Element
from starfeed.formats.tree.table import TableReader
from starfeed.formats.tree.walk import Pass, Walk, outermost
from starfeed.formats.xml.document import Parser
from starfeed.model.paths import loose


class TreeInspection:
    def __init__(self, parser: Parser, tables: Sequence[TableReader], body: bytes) -> None:
        self._encoding, self._tables = parser.encoding or "utf-8", tables
        self._root: Element | None
        try:
            self._root, self.is_sound = parser.parse(body), True
        except RejectionError:
            self._root, self.is_sound = parser.salvage(body), False

    def members(self) -> Iterator[Member]:
        return (member for member, _ in self._records())

    def _records(self) -> Iterator[tuple[Member, Element]]:
        for reader in self._tables:
            if self._root is not None and not reader.table.as_of:
                shared = Pass({})
                for element in outermost(self._root, reader.table.record):
                    yield reader.builder.member(reader.read(element, shared)[0]), element

    def redacted(self, erased: Container[Member]) -> bytes:
        assert self._root is not None
        places = [(member[0], element) for member, element in self._records() if member in erased]
        for table in {table for table, _ in places}:
            self._blank(self._root, table, [element for each, element in places if each == table])
        body: bytes = etree.tostring(self._root, encoding=self._encoding)  # type: ignore[call-overload]
        return body

    def _blank(self, root: Element, dimension: str, records: list[Element]) -> None:
        """Empties all in the records that neither their keys nor another table needs."""
        needed, doomed = Pass({}), Pass({})
        attributes: set[str] = set()
        for reader in self._tables:
            table, is_erased = reader.table, reader.table.table == dimension
            gone = {field.name for field in table.attributes} if is_erased else set()
            kept = [(slot, path) for slot, path in table.paths.items() if slot not in gone]
            for path in (table.record, *(path for _, path in kept)):
                attributes.update(step.name for step in path.steps[-1:])
                attributes.update(step.test[0].name for step in path.steps if step.test)
            walk = Walk(kept)
            for element in outermost(root, table.record):
                walk.read(element, needed) if is_erased else reader.read(element, needed)
            for record in records if is_erased else ():  # Its values may lie above it too.
                reader.read(record, doomed)
        kept_elements = needed.seen()
        for element in doomed.seen().union(*(record.iter() for record in records)):
            element.tail = None
            if element not in kept_elements:
                element.text = None
            for name in [name for name in element.keys() if loose(name) not in attributes]:  # noqa: SIM118
                del element.attrib[name]
