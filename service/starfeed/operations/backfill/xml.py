"""An XML file as a source."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import count
from typing import BinaryIO

from lxml import etree

from starfeed.errors import RejectionError, StarfeedError
from starfeed.formats.readers import Readers
from starfeed.formats.tree.walk import Above
from starfeed.formats.xml.document import Element
from starfeed.formats.xml.fragment import Fragment
from starfeed.model.envelope import Envelope, LoadOrigin
from starfeed.model.field import Control
from starfeed.model.load_options import LoadOptions, no_time
from starfeed.model.paths import loose
from starfeed.model.star import Star
from starfeed.operations.backfill.xmlstream import XmlStream, line_of
from starfeed.settings import Settings


class XmlSource:
    watermark: dict[str, str] | None = None
    groups_facts = False

    def __init__(
        self,
        star: Star,
        options: LoadOptions,
        settings: Settings,
        name: str,
        file: BinaryIO,
        encoding: str | None,
    ) -> None:
        self.options, self._settings = options, settings
        self._origin = LoadOrigin(name, "xml", "line", options, options.tables)
        self._file, self._encoding = file, encoding
        self.notes: list[str] = []
        self._readers = Readers(star, settings)
        tables = map(options.applied_to, self._origin.tables(star))
        self._tables = [source for table in tables for source in table.sources]
        self._climbed: set[str] = set()
        for table in self._tables:
            if Control.TIME not in table.controls and not options.default_time(table):
                raise no_time(table)
            for slot, path in table.paths.items():
                inside = len(table.lines.steps) if table.lines and slot in table.line_slots else 0
                if path.up > inside and path.steps and not path.steps[0].attribute:
                    self._climbed.add(path.steps[0].name)
        if self._climbed:
            # A pass of its own, so that a refusal comes before anything is loaded.
            for _ in self._stream().windows(file, encoding):
                pass

    def _stream(self) -> XmlStream:
        self._file.seek(0)
        return XmlStream([table.record for table in self._tables], self._climbed, self._settings)

    def envelopes(self, progress: Callable[[float], None]) -> Iterator[tuple[Envelope, int]]:
        total = self._file.seek(0, 2)
        stream, rows, offset = self._stream(), count(1), 0
        for window in stream.windows(self._file, self._encoding):
            above: Above = {}
            shells: dict[Element | None, list[Element]] = {}
            envelopes = []
            size = (stream.offset - offset) // max(1, len(window))
            for element in window:
                if (parent := element.getparent()) not in shells:
                    shells[parent] = self._shell(element)
                body = Fragment(element, shells[parent], above, size)
                envelope = Envelope(self._origin, body, may_repeat=True)
                envelope.line, envelope.load_row = line_of(element), next(rows)
                envelopes.append(envelope)
            if window and not offset:
                self._require_time(envelopes)
                above.clear()  # or what the ancestors gave would pass for unread
            offset = stream.offset if window else offset
            yield from ((envelope, size) for envelope in envelopes)
            progress(stream.offset / total)
        if not offset:
            wanted = " or ".join(dict.fromkeys(f"<{each.record.text}>" for each in self._tables))
            raise StarfeedError(
                f"the file has no {wanted} element; check it, and the model's record"
            )

    def _require_time(self, first: list[Envelope]) -> None:
        """A file has no header to say that it lacks times, so its first records say it."""
        decoded = (self._readers.decode(each, self.options.started_at) for each in first)
        if all(isinstance(each, RejectionError) and each.kind == "no_time" for each in decoded):
            raise no_time(next(t for t in self._tables if not self.options.default_time(t)))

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
