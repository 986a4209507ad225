"""The record elements of an XML file of any size, with only a window of it in memory."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from lxml import etree

from starfeed.errors import RejectionError, StarfeedError
from starfeed.formats.tree.finder import RecordFinder
from starfeed.formats.tree.node import local_name
from starfeed.formats.xml.document import (
    PARSER_OPTIONS,
    Element,
    depth_test,
    only_namespaces_are_odd,
    refuse_entities,
)
from starfeed.model.paths import loose
from starfeed.operations.backfill.surroundings import Surroundings, leads_into
from starfeed.settings import Settings

_CHUNK_BYTES = 2**17
# A container up to this size is read whole, so its records may climb to anything in it.
_WHOLE_BYTES = 2**20


def line_of(element: Element) -> int:
    """Past line 65,534, libxml2 gives the line on which the text after the start tag ends."""
    line = element.sourceline or 0
    node: Element | None = element if line >= 2**16 - 1 else None
    while node is not None:
        if text := node.text or (not len(node) and node.tail):
            return line - text.count("\n")
        node = node[0] if len(node) else node.getnext()
    return line


def _root_tag(file: BinaryIO, encoding: str | None) -> str | None:
    parser = etree.XMLPullParser(["start"], encoding=encoding, **PARSER_OPTIONS)
    with suppress(etree.XMLSyntaxError):  # The real parser comes to it too, and reports it.
        parser.feed(file.read(_CHUNK_BYTES))
    file.seek(0)
    return next((str(root.tag) for _, root in parser.read_events()), None)


def _close(parser: "etree.XMLPullParser[Element]") -> None:
    try:
        parser.close()
    except etree.XMLSyntaxError:
        if not only_namespaces_are_odd(parser.feed_error_log):
            raise


class XmlStream:
    def __init__(
        self, finder: RecordFinder, surroundings: Surroundings, settings: Settings
    ) -> None:
        self._is_record, self._surroundings, self._settings = finder.matches, surroundings, settings
        self._too_deep = depth_test(settings.max_depth)
        self._opened_at: dict[Element, int] = {}
        self._given_from: set[Element] = set()  # open containers whose records have gone out
        self._kept: set[Element] = set()
        self.offset = 0

    def windows(self, file: BinaryIO, encoding: str | None) -> Iterator[list[Element]]:
        """The records that each piece of the file completes. They are removed afterwards."""
        # An event is needed only to get hold of the root, and one for each element is costly.
        tag = _root_tag(file, encoding)
        parser = etree.XMLPullParser(["start"], tag=tag, encoding=encoding, **PARSER_OPTIONS)
        root, more = None, True
        while more:
            chunk = file.read(_CHUNK_BYTES)
            self.offset += len(chunk)
            try:
                parser.feed(chunk) if (more := bool(chunk)) else _close(parser)
                # lxml keeps quiet about an undefined entity, though the parser stops there.
                for fatal in parser.feed_error_log.filter_from_fatals():
                    raise StarfeedError(
                        f"the file is not well-formed XML: {fatal.message}, line {fatal.line}"
                    )
                events = parser.read_events()
                root = next(events, (None, None))[1] if root is None else root
                deque(events, maxlen=0)
                if root is None:
                    continue
                refuse_entities(root, parser.feed_error_log)
            except etree.XMLSyntaxError as error:
                hint = "; try --encoding" if "ncod" in error.msg or "switch" in error.msg else ""
                raise StarfeedError(f"the file is not well-formed XML: {error.msg}{hint}") from None
            except RejectionError as error:
                raise StarfeedError(error.reason.replace("message", "file")) from None
            if self._too_deep(root):
                raise StarfeedError(
                    f"the file nests deeper than {self._settings.max_depth} elements"
                )
            found: list[Element] = []
            finished: list[Element] = []
            if more:
                self._harvest(root, found, finished)
            else:
                self._collect(root, found)
            yield found
            found.clear()
            for element in finished:
                parent = element.getparent()
                assert parent is not None
                parent.remove(element)
                self._opened_at.pop(element, None)
                self._given_from.discard(element)

    def _collect(self, element: Element, found: list[Element]) -> None:
        """Takes the records of an element that is complete."""
        if element in self._given_from:
            self._check_order(element)
        if self._is_record(element):
            found.append(element)
        else:
            for child in element:
                self._collect(child, found)

    def _harvest(self, element: Element, found: list[Element], finished: list[Element]) -> None:
        """Takes the complete records of an element that may still be open."""
        size = self.offset - self._opened_at.setdefault(element, self.offset)
        if self._is_record(element) or loose(str(element.tag)) in self._surroundings.names:
            if size > self._settings.max_message_bytes:
                raise StarfeedError(
                    f"line {element.sourceline}: one <{local_name(element)}> has more than "
                    f"{self._settings.max_message_bytes:,} bytes (STARFEED_MAX_MESSAGE_BYTES)"
                )
        elif len(element) and size >= (_WHOLE_BYTES if self._surroundings else 0):
            if element in self._given_from:
                self._check_order(element)
            *complete, last = element
            before = len(found)
            for child in complete:
                if self._surroundings and self._is_surrounding(child):
                    self._kept.add(child)
                else:
                    self._refuse_deep_reach(child)
                    self._collect(child, found)
                    finished.append(child)
            self._harvest(last, found, finished)
            if len(found) > before and self._surroundings:
                self._given_from.add(element)

    def _is_surrounding(self, child: Element) -> bool:
        if not self._surroundings.holds(child) or self._is_record(child):
            return False
        is_named = loose(str(child.tag)) in self._surroundings.names
        return is_named or not any(map(self._is_record, child.iter()))

    def _refuse_deep_reach(self, child: Element) -> None:
        """For a child of a container that is too large to be kept whole."""
        for path, height in self._surroundings.deep.items():
            if self._has_record(child, height) and leads_into(path, child):
                raise StarfeedError(
                    f"line {child.sourceline}: {path.text} would search all the records around "
                    "it, which are more than 1 MiB; start it with the element that holds the "
                    "value, as in ../Header//Id. Nothing was loaded"
                )

    def _has_record(self, element: Element, levels: int) -> bool:
        below = (self._has_record(child, levels - 1) for child in element)
        return self._is_record(element) or (levels > 1 and any(below))

    def _check_order(self, container: Element) -> None:
        for child in container:
            self._refuse_deep_reach(child)
            if child not in self._kept and self._is_surrounding(child):
                raise StarfeedError(
                    f"line {child.sourceline}: <{local_name(child)}> comes more than 1 MiB after "
                    "records that may read it; move it before them. Nothing was loaded"
                )
