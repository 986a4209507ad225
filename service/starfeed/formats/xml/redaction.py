"""Finds members in a rejected body, which may be broken in any way, and blanks their values."""

from collections.abc import Container, Iterator, Mapping
from typing import Any

from lxml import etree

from starfeed.errors import RejectionError
from starfeed.formats.readers import Rereader, is_rows
from starfeed.formats.rows.reader import Row, RowReader, as_csv, from_csv
from starfeed.formats.xml.document import Element
from starfeed.formats.xml.reader import Reader, TableReader
from starfeed.formats.xml.walk import Pass, Walk, outermost
from starfeed.model.paths import loose
from starfeed.model.records import member_text
from starfeed.model.star import Dimension

Mention = tuple[str, str | None]  # a dimension's name, and the member if its key can be read


class Body:
    """`is_sound` is False if the body can't be taken apart, so that its mentions may be short."""

    def __init__(
        self, rereader: Rereader, queue: str | None, properties: Mapping[str, Any], body: bytes
    ) -> None:
        self.is_sound = False
        self._rows: list[Row] = []
        self._root: Element | None = None
        self._reader: Reader | RowReader | None = None
        try:
            if is_rows(queue, properties):
                self._rows = from_csv(body)
                self._reader = rereader.reader(queue, properties, self._rows[0])
                self.is_sound = all(len(row) == len(self._rows[0]) for row in self._rows)
                return
            self._reader = reader = rereader.reader(queue, properties)
            assert isinstance(reader, Reader)
            self._root = reader.parser.parse(body)
            self.is_sound = True
        except RejectionError:
            if isinstance(self._reader, Reader):
                self._root = self._reader.parser.salvage(body)

    def mentions(self) -> Iterator[Mention]:
        for name, member, _ in self._records():
            yield name, member

    def _records(self) -> Iterator[tuple[str, str | None, Any]]:
        reader = self._reader
        for table in reader.tables if reader else ():
            builder = table.builder
            if not isinstance(builder.table, Dimension):
                continue
            found: list[tuple[Any, Any]] = []
            if not isinstance(table, TableReader):
                padding = [""] * len(self._rows[0])
                found = [(table.raw([*row, *padding]), row) for row in self._rows[1:]]
            elif self._root is not None:
                shared = Pass({})
                elements = outermost(self._root, table.record)
                found = [(table.read(each, shared)[0], each) for each in elements]
            for raw, where in found:
                key = builder.key(raw)
                yield builder.table.name, member_text(key) if key else None, where

    def blanked(self, erased: Container[Mention]) -> bytes:
        """The body without those members' values. It must be sound."""
        places = [
            (name, where) for name, member, where in self._records() if (name, member) in erased
        ]
        if isinstance(self._reader, RowReader):
            for name, row in places:
                needed = {
                    number
                    for each in self._reader.tables
                    for slot, number in each.columns.items()
                    if not _is_attribute(each.table, name, slot)
                }
                row[:] = [cell if number in needed else "" for number, cell in enumerate(row)]
            return as_csv(self._rows)
        assert self._reader is not None and self._root is not None
        for name in {name for name, _ in places}:
            elements = [element for each, element in places if each == name]
            _blank(self._reader, self._root, name, elements)
        encoding = self._reader.parser.encoding or "utf-8"
        body: bytes = etree.tostring(self._root, encoding=encoding)
        return body


def _is_attribute(table: Any, dimension: str, slot: str) -> bool:
    is_it = isinstance(table, Dimension) and table.name == dimension
    return is_it and slot in table.fields and slot not in table.key


def _blank(reader: Reader, root: Element, dimension: str, records: list[Element]) -> None:
    """Empties all in the records that neither their keys nor another table needs."""
    needed, doomed = Pass({}), Pass({})
    attributes: set[str] = set()
    for table in reader.tables:
        model = table.builder.table
        paths = list(table.builder.paths())
        kept = [(slot, path) for slot, path in paths if not _is_attribute(model, dimension, slot)]
        lines = [field.path for field in table.builder.line_fields.values()]
        for path in (model.record, *(path for _, path in kept), *lines):
            attributes.update(step.name for step in path.steps[-1:])
            attributes.update(step.test[0].name for step in path.steps if step.test)
        walk = Walk(kept)
        for element in outermost(root, table.record):
            table.read(element, needed) if table.is_fact else walk.read(element, needed)
        if isinstance(model, Dimension) and model.name == dimension:
            for record in records:  # Its values may lie above it too.
                table.read(record, doomed)
    kept_elements = needed.seen()
    for element in doomed.seen().union(*(record.iter() for record in records)):
        element.tail = None
        if element not in kept_elements:
            element.text = None
        for name in [name for name in element.keys() if loose(name) not in attributes]:  # noqa: SIM118
            del element.attrib[name]
