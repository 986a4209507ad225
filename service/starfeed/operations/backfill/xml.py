"""An XML file as a source."""

from collections import Counter
from collections.abc import Callable, Iterator
from copy import deepcopy
from datetime import UTC, datetime
from typing import BinaryIO

from lxml import etree

from starfeed.errors import RejectionError, StarfeedError
from starfeed.formats.load_options import Extract, load_fields, with_ends
from starfeed.formats.readers import xml_reader
from starfeed.formats.rows.reader import no_time, paths_of
from starfeed.formats.xml.document import Element
from starfeed.formats.xml.walk import Raw
from starfeed.model.paths import loose
from starfeed.model.records import Record
from starfeed.model.star import TIME, Fact, Star
from starfeed.operations.backfill.scratch import Scratch
from starfeed.operations.backfill.source import Entry
from starfeed.operations.backfill.xmlstream import XmlStream, line_of
from starfeed.settings import Settings

_MAX_UNREAD = 50


class XmlSource:
    format, place = "xml", "line"
    mark: dict[str, str] | None = None

    def __init__(
        self,
        star: Star,
        extract: Extract,
        settings: Settings,
        scratch: Scratch,
        file: BinaryIO,
        encoding: str | None,
    ) -> None:
        self.extract, self._settings, self._scratch = extract, settings, scratch
        self._file, self._encoding = file, encoding
        self.notes: list[str] = []
        self._reader = xml_reader(star, extract, settings)
        self._tables = tables = [star.tables[name] for name in extract.tables]
        self._facts = {table.table for table in tables if isinstance(table, Fact)}
        self._climbed: set[str] = set()
        for table in tables:
            if TIME not in load_fields(table, extract) and not extract.default_time(table):
                raise no_time(table)
            lines = table.lines if isinstance(table, Fact) else None
            for slot, path in paths_of(table, extract).items():
                in_line = lines and isinstance(table, Fact) and slot in table.line_fields
                inside = len(lines.steps) if lines and in_line else 0
                if path.up > inside and path.steps and not path.steps[0].attribute:
                    self._climbed.add(path.steps[0].name)
        if self._climbed:
            # A pass of its own, so that a refusal comes before anything is loaded.
            for _ in self._stream().windows(file, encoding):
                pass

    def _stream(self) -> XmlStream:
        self._file.seek(0)
        return XmlStream([table.record for table in self._tables], self._climbed, self._settings)

    def entries(self, progress: Callable[[float], None]) -> Iterator[Entry]:
        total = self._file.seek(0, 2)
        stream, now = self._stream(), datetime.now(UTC)
        unread: Counter[str] = Counter()
        count = offset = 0
        for window in stream.windows(self._file, self._encoding):
            above: dict[object, Raw] = {}
            shells: dict[Element | None, list[Element]] = {}
            entries = []
            size = (stream.offset - offset) // max(1, len(window))
            for element in window:
                parent = element.getparent()
                if parent not in shells:
                    shells[parent] = self._shell(element)
                original = element, shells[parent]
                entry = Entry(line_of(element), size, self.extract.tables, original, [])
                try:
                    reading = self._reader.read_tree(element, now, above)
                    if self._facts:
                        self._refuse_twins(reading.records)
                    records = reading.records
                    entry.records = with_ends(records) if self.extract.until else records
                    entry.skipped = reading.skipped
                    if reading.unread and len(unread) < _MAX_UNREAD:
                        unread.update(reading.unread[:_MAX_UNREAD])
                except RejectionError as error:
                    entry.rejection = error.with_traceback(None)
                entries.append(entry)
                if count:
                    yield entries.pop()
            if entries:
                self._require_time(entries)
                yield from entries
            if window:
                count, offset = count + len(window), stream.offset
            progress(stream.offset / total)
        if not count:
            wanted = " or ".join(f"<{table.record.text}>" for table in self._tables)
            raise StarfeedError(
                f"the file has no {wanted} element; check it, and the model's record"
            )
        self.notes = (
            [f"Elements that the model doesn't read: {', '.join(unread)}."] if unread else []
        )

    def _require_time(self, first: list[Entry]) -> None:
        """A file has no header to say that it lacks times, so its first records say it."""
        if all(entry.rejection and entry.rejection.kind == "no_time" for entry in first):
            raise no_time(next(t for t in self._tables if not self.extract.default_time(t)))

    def _refuse_twins(self, records: list[Record]) -> None:
        for record in records:
            if record.table in self._facts:
                key = (
                    f"{record.member}\n{record.time and record.time.timestamp()}\n{record.sequence}"
                )
                if not self._scratch.agrees(record.table, key, _content(record)):
                    raise RejectionError(
                        "duplicate_key",
                        f"{record.table} {record.member[:80]}: an earlier, different record has "
                        "this key and time, so the key is not unique; add to the key",
                    )

    def _shell(self, element: Element) -> list[Element]:
        """Copies of the element's ancestors, innermost first, with only what it may read."""
        shell, inner = [], element
        for ancestor in element.iterancestors():
            copy = etree.Element(ancestor.tag, dict(ancestor.attrib), ancestor.nsmap)
            for child in ancestor if self._climbed else ():
                if child is not inner and loose(str(child.tag)) in self._climbed:
                    copy.append(deepcopy(child))
            shell.append(copy)
            inner = ancestor
        return shell

    def body(self, entry: Entry) -> bytes:
        element, shell = entry.original
        whole = deepcopy(element)
        whole.tail = None
        for ancestor in map(deepcopy, shell):
            ancestor.append(whole)
            whole = ancestor
        body: bytes = etree.tostring(whole, encoding="utf-8")
        return body


def _content(record: Record) -> int:
    values = [record.deleted, *record.values.values()]
    for line in record.lines:
        values += line.values()
    # Python gives -1 and -2 one hash.
    return hash((*values, -1 in values and tuple(value == -1 for value in values)))
