"""Finds members in a rejected XML or JSON body, and blanks their values."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from math import inf
from typing import Any

from lxml import etree

from starfeed.formats.body.opener import Salvage
from starfeed.formats.interface import Member
from starfeed.formats.json.nodes import Node
from starfeed.formats.json.writer import as_json
from starfeed.formats.tree.coverage import Coverage, coverage
from starfeed.formats.tree.node import NIL, Element
from starfeed.formats.tree.table import TableReader
from starfeed.formats.tree.visit import Pass
from starfeed.model.envelope import Envelope
from starfeed.model.field import slot_of
from starfeed.model.paths import Path, loose
from starfeed.model.properties import as_stored, names_of, only
from starfeed.model.star import Table
from starfeed.model.weight import LIGHT, WeightError

_MAX_WEIGHT = 10 * LIGHT  # of the texts that an inspection makes


class TreeInspection:
    def __init__(self, tables: Sequence[TableReader], salvage: Salvage, envelope: Envelope) -> None:
        self._tables, self._envelope = tables, envelope
        self._root, self.is_sound, self.text = salvage
        self._records: list[tuple[Member, Element]] = []
        try:
            for reader in tables:
                if not reader.table.as_of:
                    self._find_members(reader, Pass({}, envelope, _MAX_WEIGHT))
        except WeightError:
            self.is_sound = False

    def _find_members(self, reader: TableReader, shared: Pass) -> None:
        member = reader.builder.member
        for element in () if self._root is None else reader.records(self._root):
            self._records.append((member(reader.key(element, shared)), element))
        # The envelope may show the key, or a part of it, however broken the body is.
        given = reader.key(nothing := etree.Element("unreadable"), shared)
        self.text = " ".join([self.text, *(text for text in given.values() if text)])
        if not self.is_sound and member(given)[1]:
            self._records.append((member(given), nothing))

    def members(self) -> Iterator[Member]:
        return (member for member, _ in self._records)

    def coverage(self) -> Coverage:
        with suppress(WeightError):
            if self._root is not None and self.is_sound:
                return coverage(self._tables, self._root, self._envelope, _MAX_WEIGHT)
        return Coverage()

    def redacted(self, erased: Container[Member]) -> bytes:
        assert self._root is not None
        places = [(member[0], element) for member, element in self._records if member in erased]
        for table in {table for table, _ in places}:
            self._blank(self._root, table, [element for each, element in places if each == table])
        if isinstance(self._root, Node):
            return as_json(self._root)
        assert etree.iselement(self._root)
        return etree.tostring(self._root, encoding="utf-8")

    def properties(self, erased: Container[Member]) -> dict[str, Any]:
        dimensions = {member[0] for member in self.members() if member in erased}
        paths = [path for each in self._tables for path in _kept_paths(each.table, dimensions)]
        wanted = [names for path in paths if (names := names_of(path))]
        kept: dict[str, Any] = only(as_stored(dict(self._envelope.headers())), wanted)
        return kept

    def _blank(self, root: Element, dimension: str, records: list[Element]) -> None:
        """Empties all in the records that neither their keys nor another table needs."""
        needed, doomed = Pass({}, self._envelope, inf), Pass({}, self._envelope, inf)
        attributes, probes = {loose(NIL)}, set()
        for reader in self._tables:
            table = reader.table
            finding = [*table.record.paths, *(table.lines.paths if table.lines else ())]
            paths = [*finding, *_kept_paths(table, {dimension})]
            attributes.update(step.name for path in paths for step in path.steps[-1:])
            attributes |= _tested_names(paths)
            probes |= _tested_names(table.record.paths)
            for element in reader.records(root):
                reader.search(element, needed, but=_gone(table, {dimension}))
            for record in records if table.table == dimension else ():
                reader.search(record, doomed)  # Its values may lie above it too.
        kept, outside = needed.thorough.read, doomed.thorough.read | doomed.thorough.touched
        for element in outside.union(*(record.iter() for record in records)):
            if element.tail and element.getparent() not in kept:
                element.tail = None
            if element not in kept and loose(element.tag) not in probes:
                element.text = None
            for name in [name for name in element.keys() if loose(name) not in attributes]:  # noqa: SIM118
                del element.attrib[name]
        # Mixed text, once it is blank, would hold only elements, and its replay be rejected.
        used = kept | needed.thorough.touched
        for element in doomed.thorough.read:
            if etree.iselement(element) and used.isdisjoint(element.iterdescendants()):
                del element[:]


def _gone(table: Table, dimensions: Container[str]) -> set[str]:
    return {field.name for field in table.attributes} if table.table in dimensions else set()


def _kept_paths(table: Table, dimensions: Container[str]) -> list[Path]:
    gone = _gone(table, dimensions)
    return [path for place, path in table.paths.items() if slot_of(place) not in gone]


def _tested_names(paths: Sequence[Path]) -> set[str]:
    return {probe.name for path in paths for step in path.steps for probe, _ in step.tests}
