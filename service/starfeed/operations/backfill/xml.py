"""An XML file as a source."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from itertools import count
from typing import BinaryIO

from lxml import etree

from starfeed.formats.tree.fragment import Fragment
from starfeed.formats.tree.visit import Above
from starfeed.formats.xml.document import Element
from starfeed.model.envelope import Envelope, LoadOrigin
from starfeed.model.load_options import LoadOptions
from starfeed.model.star import Star
from starfeed.operations.backfill.trees import TreeSource
from starfeed.operations.backfill.xmlstream import XmlStream, line_of
from starfeed.settings import Settings


class XmlSource(TreeSource):
    def __init__(
        self,
        star: Star,
        options: LoadOptions,
        settings: Settings,
        name: str,
        file: BinaryIO,
        encoding: str | None,
    ) -> None:
        super().__init__(star, LoadOrigin(name, "xml", "line", options, options.tables), settings)
        self._file, self._encoding = file, encoding
        if self._surroundings:
            # A pass of its own, so that a refusal comes before anything is loaded.
            for _ in self._stream().windows(file, encoding):
                pass

    def _stream(self) -> XmlStream:
        self._file.seek(0)
        return XmlStream(self._finder, self._surroundings, self._settings)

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
                body = Fragment(element, above, size, partial(_document, element, shells[parent]))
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
            raise self._no_record()

    def _shell(self, element: Element) -> list[Element]:
        """Copies of the element's ancestors, innermost first, with only what it may read."""
        shell, inner = [], element
        for ancestor in element.iterancestors():
            copy = _bare_copy(ancestor)
            for child in ancestor if self._surroundings else ():
                if child is not inner and self._surroundings.holds(child):
                    copy.append(deepcopy(child))
            shell.append(copy)
            inner = ancestor
        return shell


def _bare_copy(element: Element) -> Element:
    try:
        return etree.Element(element.tag, dict(element.attrib), element.nsmap)
    except ValueError:  # lxml makes no element in a namespace that is not a URI, but copies one.
        copy = deepcopy(element)
        copy[:], copy.text, copy.tail = [], None, None
        return copy


def _document(element: Element, shell: list[Element]) -> bytes:
    whole = deepcopy(element)
    whole.tail = None
    for ancestor in map(deepcopy, shell):
        ancestor.append(whole)
        whole = ancestor
    return etree.tostring(whole, encoding="utf-8")
