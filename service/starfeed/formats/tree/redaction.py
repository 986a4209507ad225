"""Finds members and facts in a rejected XML or JSON body, and blanks their values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from math import inf
from typing import Any

from lxml import etree

from starfeed.formats.body.opener import Salvage
from starfeed.formats.json.nodes import Node
from starfeed.formats.json.writer import as_json
from starfeed.formats.tree.coverage import Coverage, coverage
from starfeed.formats.tree.node import NIL, Element
from starfeed.formats.tree.table import TableReader
from starfeed.formats.tree.visit import Pass
from starfeed.model.envelope import Envelope
from starfeed.model.field import slot_of
from starfeed.model.paths import Path, loose
from starfeed.model.personal import Erased
from starfeed.model.properties import as_stored, names_of, only
from starfeed.model.records import Sighting
from starfeed.model.star import Table
from starfeed.model.weight import LIGHT, WeightError

_MAX_WEIGHT = 10 * LIGHT  # of the texts that an inspection makes


class TreeInspection:
    def __init__(self, tables: Sequence[TableReader], salvage: Salvage, envelope: Envelope) -> None:
        self._tables, self._envelope = tables, envelope
        self._root, self.is_sound, self.text = salvage
        self._records: list[tuple[Sighting, Element]] = []
        try:
            for reader in tables:
                self._find_records(reader, Pass({}, envelope, _MAX_WEIGHT))
        except WeightError:
            self.is_sound = False
        self.has_sure_keys = self.is_sound

    def _find_records(self, reader: TableReader, shared: Pass) -> None:
        sight = reader.builder.sight
        for element in () if self._root is None else reader.records(self._root):
            self._records.append((sight(*reader.keys(element, shared)), element))
        # The envelope may show the key, or a part of it, however broken the body is.
        given, _ = reader.keys(nothing := etree.Element("unreadable"), shared)
        self.text = " ".join([self.text, *(text for text in given.values() if text)])
        if not self.is_sound and ((seen := sight(given, ())).subject[1] or seen.pointers):
            self._records.append((seen, nothing))

    def sightings(self) -> Iterator[Sighting]:
        return (sighting for sighting, _ in self._records)

    def coverage(self) -> Coverage:
        with suppress(WeightError):
            if self._root is not None and self.is_sound:
                return coverage(self._tables, self._root, self._envelope, _MAX_WEIGHT)
        return Coverage()

    def _lost(self, erased: Erased) -> dict[str, set[str]]:
        """By table, the columns that any of this body's records has lost."""
        lost: dict[str, set[str]] = {}
        for subject, _ in self.sightings():
            if subject in erased:
                lost.setdefault(subject[0], set()).update(erased[subject])
        return lost

    def redacted(self, erased: Erased) -> bytes:
        assert self._root is not None
        lost = self._lost(erased)
        records = [(s.subject[0], each) for s, each in self._records if s.subject in erased]
        for table in lost:
            self._blank(self._root, table, [each for own, each in records if own == table], lost)
        if isinstance(self._root, Node):
            return as_json(self._root)
        assert etree.iselement(self._root)
        return etree.tostring(self._root, encoding="utf-8")

    def properties(self, erased: Erased) -> dict[str, Any]:
        lost = self._lost(erased)
        paths = [path for each in self._tables for path in _kept_paths(each.table, lost)]
        wanted = [names for path in paths if (names := names_of(path))]
        kept: dict[str, Any] = only(as_stored(dict(self._envelope.headers())), wanted)
        return kept

    def _blank(
        self, root: Element, name: str, records: list[Element], lost: Mapping[str, set[str]]
    ) -> None:
        """Empties all in this table's records that no column which isn't lost needs."""
        needed, doomed = Pass({}, self._envelope, inf), Pass({}, self._envelope, inf)
        attributes, probes = {loose(NIL)}, set()
        for reader in self._tables:
            table = reader.table
            finding = [*table.record.paths, *(table.lines.paths if table.lines else ())]
            paths = [*finding, *_kept_paths(table, lost)]
            attributes.update(step.name for path in paths for step in path.steps[-1:])
            attributes |= _tested_names(paths)
            probes |= _tested_names(table.record.paths)
            for element in reader.records(root):
                reader.search(element, needed, but=lost.get(table.table, ()))
            for record in records if table.table == name else ():
                reader.search(record, doomed)  # Its values may lie above it too.
        kept, outside = needed.thorough.read, doomed.thorough.read | doomed.thorough.touched
        for element in outside.union(*(record.iter() for record in records)):
            if element.tail and element.getparent() not in kept:
                element.tail = None
            if element not in kept and loose(element.tag) not in probes:
                element.text = None
            for each in [each for each in element.keys() if loose(each) not in attributes]:  # noqa: SIM118
                del element.attrib[each]
        # Mixed text, once it is blank, would hold only elements, and its replay be rejected.
        used = kept | needed.thorough.touched
        for element in doomed.thorough.read:
            if etree.iselement(element) and used.isdisjoint(element.iterdescendants()):
                del element[:]


def _kept_paths(table: Table, lost: Mapping[str, set[str]]) -> list[Path]:
    gone = lost.get(table.table, ())
    return [path for place, path in table.paths.items() if slot_of(place) not in gone]


def _tested_names(paths: Sequence[Path]) -> set[str]:
    return {probe.name for path in paths for step in path.steps for probe, _ in step.tests}
