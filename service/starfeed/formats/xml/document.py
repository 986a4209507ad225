"""Bytes to an XML tree, within the limits. No entity or DTD is ever loaded."""

import re
from codecs import BOM_UTF32_BE, BOM_UTF32_LE
from string import ascii_letters
from typing import Any

from lxml import etree

from starfeed.errors import RejectionError
from starfeed.formats.tree.limits import MAX_NAME, Limits

Element = etree._Element

# Leave `collect_ids` alone: turning it off makes libxml2 load external DTDs after all.
PARSER_OPTIONS: dict[str, Any] = {
    "resolve_entities": False,
    "load_dtd": False,
    "no_network": True,
    # Left in, a comment inside a value would cut its text short.
    "remove_comments": True,
    "remove_pis": True,
    # libxml2's own limit on a text is below the limit on a message.
    "huge_tree": True,
}
# Up to this size, no shape of message costs much. A larger one has its names measured.
_SMALL_BYTES = 16 * 2**10
_ATTRIBUTE = re.compile(rb"""=\s*["']""")
_MAX_PROLOG = 64 * 2**10
_UTF32_MARKS = {BOM_UTF32_LE: "UTF-32LE", BOM_UTF32_BE: "UTF-32BE"}
_IS_LONG = f"string-length(name()) > {MAX_NAME} or string-length(namespace-uri()) > {MAX_NAME}"
# `[1]` ends the search at the first one.
_LONG_NAME = etree.XPath(f"boolean(/descendant::*[{_IS_LONG} or @*[{_IS_LONG}][1]][1])")
_LONG_STRETCH = re.compile(rb"<[^<]{%d}" % MAX_NAME)
# A DTD comes before the root, so these bytes rule one out, whatever encoding they declare.
_STARTS_AT_ROOT = re.compile(rb"""(?:\xef\xbb\xbf)?+(?:<\?xml[\w\s="'.-]*+\?>)?+\s*+<[A-Za-z]""")
_AT_ROOT = frozenset(f"<{letter}".encode() for letter in ascii_letters)  # quicker, and usual
_SAYS_UTF16 = re.compile(rb"(\xef\xbb\xbf)?\s*<\?xml[^>]{0,100}utf-?16", re.IGNORECASE)


def depth_test(max_depth: int) -> etree.XPath:
    """True of a document that nests too deeply."""
    return etree.XPath(f"boolean({'/*' * (max_depth + 1)})")


def refuse_entities(root: Element, warnings: Any) -> None:
    dtd = root.getroottree().docinfo.internalDTD
    if dtd is not None and (dtd.entities() or warnings):
        raise RejectionError(
            "entities", "the message declares or uses entities, which are never loaded; expand them"
        )


def only_namespaces_are_odd(log: Any) -> bool:
    """libxml2 wants a namespace to be a URI. Other parsers take any name, such as `urn:müller`."""
    kinds = {entry.type for entry in log.filter_from_errors()}
    return kinds == {etree.ErrorTypes.WAR_NS_URI}


def _nodes(body: bytes) -> int:
    """About how many elements, attributes and entities the bytes hold, without a tree."""
    plain = body.replace(b"\0", b"")  # Without its NULs, UTF-16 has the same marks.
    entities = plain.count(b"&") if b"<!DOCTYPE" in plain else 0
    return plain.count(b"<") - plain.count(b"</") + _ATTRIBUTE.subn(b"", plain)[1] + entities


class XmlParser:
    """`is_utf8` overrules whatever a body declares."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._parsers = _parser(is_utf8=False), _parser(is_utf8=True)
        self._too_deep = depth_test(limits.depth)

    def parse(self, body: bytes, is_utf8: bool = False) -> Element:
        limits, parser, size = self._limits, self._parsers[is_utf8], len(body)
        if size > limits.nodes and _nodes(body) > limits.nodes:
            raise limits.too_many()
        if body[:2] in _AT_ROOT or _STARTS_AT_ROOT.match(body):
            may_have_dtd = False
            try:  # A fifth quicker than `fromstring`, which knows more and explains better.
                parser.feed(body)
                root: Element = parser.close()
            except etree.XMLSyntaxError:
                root = self._parse_thoroughly(body, is_utf8)
        else:
            may_have_dtd, root = True, self._parse_thoroughly(body, is_utf8)
        # These checks cost more than the parse, and the bytes mostly rule them out.
        if (
            size > 7 * limits.depth
            and (may_have_dtd or body.count(b"<") > 2 * limits.depth)
            and self._too_deep(root)
        ):
            raise limits.too_deep()
        # A namespace is declared once, but spelled out in every tag.
        if (
            size > _SMALL_BYTES
            and (may_have_dtd or _LONG_STRETCH.search(body))
            and _LONG_NAME(root)
        ):
            raise limits.long_name()
        return root

    def _parse_thoroughly(self, body: bytes, is_utf8: bool) -> Element:
        parser = self._parsers[is_utf8]
        try:
            if len(body) > _MAX_PROLOG and not _STARTS_AT_ROOT.match(body):
                _refuse_long_prolog(body, is_utf8)
        except etree.XMLSyntaxError as error:
            raise self._explain(body, error.msg) from None
        try:
            root = etree.fromstring(body, parser)
        except etree.XMLSyntaxError as error:
            if not only_namespaces_are_odd(parser.error_log):
                raise self._explain(body, _first_fault(parser.error_log) or error.msg) from None
            root = etree.fromstring(body, parser := _parser(is_utf8, recover=True))
        refuse_entities(root, parser.error_log)
        return root

    def salvage(self, body: bytes, is_utf8: bool) -> Element | None:
        """What can be made of a body that `parse` rejects: enough to look for keys, not to load."""
        start = body[:_MAX_PROLOG] if b"<!DOCTYPE" in body.replace(b"\0", b"") else body
        while len(start) > self._limits.nodes and _nodes(start) > self._limits.nodes:
            start = start[: len(start) // 2]
        try:
            root: Element | None
            root = etree.fromstring(start, _parser(is_utf8, huge_tree=False, recover=True))
            if root is not None:
                etree.strip_elements(root, etree.Entity, with_tail=False)
                # Recovery may keep bytes that no later read could decode.
                etree.tostring(root, encoding="unicode")
        except (etree.LxmlError, UnicodeDecodeError):
            return None
        return None if root is None or _LONG_NAME(root) else root

    def _explain(self, body: bytes, fault: str) -> RejectionError:
        cause = " ".join(word[:80] for word in fault.split()[:60])
        if "Excessive depth" in cause:
            return self._limits.too_deep()
        if "entity amplification" in cause or "entity reference loop" in cause:
            return RejectionError("entities", "the message declares entities; expand them")
        if _SAYS_UTF16.match(body):
            cause += '; it declares utf-16 and is not, so set the queue\'s encoding = "utf-8"'
        elif "encoding" in cause.lower():
            cause += "; if it is not UTF-8 and doesn't say so, set the queue's encoding"
        return RejectionError("malformed", f"the message is not well-formed XML: {cause}")


def _parser(is_utf8: bool, **options: Any) -> "etree.XMLParser[Element]":
    options = PARSER_OPTIONS | options | {"encoding": "utf-8" if is_utf8 else None}
    parser: etree.XMLParser[Element] = etree.XMLParser(**options)
    return parser


def _first_fault(log: Any) -> str | None:
    faults = (e for e in log.filter_from_errors() if e.type != etree.ErrorTypes.WAR_NS_URI)
    return next((f"{e.message}, line {e.line}, column {e.column}" for e in faults), None)


def _refuse_long_prolog(body: bytes, is_utf8: bool) -> None:
    """The time to read a DTD grows with the square of its length."""
    # Only a parser that is given the whole document knows these marks by itself.
    wide = _UTF32_MARKS.get(body[:4])
    parser = etree.XMLPullParser(["start"], encoding="utf-8" if is_utf8 else wide, **PARSER_OPTIONS)
    parser.feed(body[4 if wide else 0 : _MAX_PROLOG])
    if next(parser.read_events(), None) is None:
        raise RejectionError(
            "too_large",
            f"the message's first {_MAX_PROLOG:,} bytes hold no element; "
            "remove the DTD or comments before its root",
        )
