"""Bytes to an XML tree, within the limits. No entity or DTD is ever loaded."""

import re
from codecs import BOM_UTF32_BE, BOM_UTF32_LE
from typing import Any

from lxml import etree

from starfeed.errors import RejectionError
from starfeed.model.weight import scaled
from starfeed.settings import Settings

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
_MAX_NAME = 1000
_MAX_NODES = 1_000_000  # of a tree, each of which takes up to 350 bytes
_ATTRIBUTE = re.compile(rb"""=\s*["']""")
_MAX_PROLOG = 64 * 2**10
_UTF32_MARKS = {BOM_UTF32_LE: "UTF-32LE", BOM_UTF32_BE: "UTF-32BE"}
_IS_LONG = f"string-length(name()) > {_MAX_NAME} or string-length(namespace-uri()) > {_MAX_NAME}"
# `[1]` ends the search at the first one.
_LONG_NAME = etree.XPath(f"boolean(/descendant::*[{_IS_LONG} or @*[{_IS_LONG}][1]][1])")
_LONG_STRETCH = re.compile(rb"<[^<]{%d}" % _MAX_NAME)
# A DTD comes before the root, so these bytes rule one out, whatever encoding they declare.
_STARTS_AT_ROOT = re.compile(rb"""(?:\xef\xbb\xbf)?(?:<\?xml[\w\s="'.-]*\?>)?\s*<[A-Za-z]""")
_SAYS_UTF16 = re.compile(rb"(\xef\xbb\xbf)?\s*<\?xml[^>]{0,100}utf-?16", re.IGNORECASE)


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def depth_test(settings: Settings) -> etree.XPath:
    """True of a document that nests too deeply."""
    return etree.XPath(f"boolean({'/*' * (settings.max_depth + 1)})")


def refuse_entities(root: Element, warnings: Any) -> None:
    dtd = root.getroottree().docinfo.internalDTD
    if dtd is not None and (dtd.entities() or warnings):
        raise RejectionError(
            "entities", "the message declares or uses entities, which are never loaded; expand them"
        )


def _refuse_long_names(root: Element) -> None:
    """Names are cached, and a namespace is declared once but spelled out in every tag."""
    if _LONG_NAME(root):
        raise RejectionError(
            "too_large",
            f"the message has a name or namespace of more than {_MAX_NAME:,} characters; "
            "shorten it",
        )


def _nodes(body: bytes) -> int:
    """About how many elements, attributes and entities the bytes hold, without a tree."""
    plain = body.replace(b"\0", b"")  # Without its NULs, UTF-16 has the same marks.
    entities = plain.count(b"&") if b"<!DOCTYPE" in plain else 0
    return plain.count(b"<") - plain.count(b"</") + _ATTRIBUTE.subn(b"", plain)[1] + entities


class Parser:
    def __init__(self, encoding: str | None, settings: Settings) -> None:
        self._parser = etree.XMLParser(encoding=encoding, **PARSER_OPTIONS)
        self.encoding = encoding
        self._max_bytes = settings.max_message_bytes
        self._max_nodes = scaled(_MAX_NODES, settings)
        self._max_depth = settings.max_depth
        self._too_deep = depth_test(settings)

    def parse(self, body: bytes) -> Element:
        if len(body) > self._max_bytes:
            raise RejectionError(
                "too_large",
                f"the message has {len(body):,} bytes and the limit is {self._max_bytes:,}; "
                "split it, or raise STARFEED_MAX_MESSAGE_BYTES",
            )
        if len(body) > self._max_nodes and _nodes(body) > self._max_nodes:
            raise RejectionError(
                "too_large",
                f"the message has more than {self._max_nodes:,} elements and attributes; "
                "split it, or raise STARFEED_MAX_MESSAGE_BYTES",
            )
        may_have_dtd = not _STARTS_AT_ROOT.match(body)
        try:
            if may_have_dtd and len(body) > _MAX_PROLOG:
                self._refuse_long_prolog(body)
            root = None if may_have_dtd or self.encoding else self._feed(body)
            if root is None:
                root = etree.fromstring(body, self._parser)
        except etree.XMLSyntaxError as error:
            raise self._explain(body, error) from None
        # These checks cost more than the parse, and the bytes mostly rule them out.
        if may_have_dtd:
            refuse_entities(root, self._parser.error_log)
        is_long = len(body) > 7 * self._max_depth
        if (
            is_long
            and (may_have_dtd or body.count(b"<") > 2 * self._max_depth)
            and self._too_deep(root)
        ):
            raise self._depth()
        if len(body) > _SMALL_BYTES and (may_have_dtd or _LONG_STRETCH.search(body)):
            _refuse_long_names(root)
        return root

    def salvage(self, body: bytes) -> Element | None:
        """What can be made of a body that `parse` rejects: enough to look for keys, not to load."""
        has_dtd = b"<!DOCTYPE" in body[: self._max_bytes].replace(b"\0", b"")
        options: dict[str, Any] = PARSER_OPTIONS | {"huge_tree": False, "recover": True}
        parser = etree.XMLParser(encoding=self.encoding, **options)
        try:
            start = body[: _MAX_PROLOG if has_dtd else self._max_bytes]
            while len(start) > self._max_nodes and _nodes(start) > self._max_nodes:
                start = start[: len(start) // 2]
            root: Element | None = etree.fromstring(start, parser)
            if root is not None:
                etree.strip_elements(root, etree.Entity, with_tail=False)
                # Recovery may keep bytes that no later read could decode.
                etree.tostring(root, encoding="unicode")
                _refuse_long_names(root)
        except (etree.LxmlError, UnicodeDecodeError, RejectionError):
            return None
        return root

    def _feed(self, body: bytes) -> Element | None:
        """A fifth quicker than `fromstring`, which knows more encodings and explains better."""
        try:
            self._parser.feed(body)
            root: Element = self._parser.close()
        except etree.XMLSyntaxError:
            return None
        return root

    def _refuse_long_prolog(self, body: bytes) -> None:
        """The time to read a DTD grows with the square of its length."""
        # Only a parser that is given the whole document knows these marks by itself.
        wide = None if self.encoding else _UTF32_MARKS.get(body[:4])
        parser = etree.XMLPullParser(["start"], encoding=wide or self.encoding, **PARSER_OPTIONS)
        parser.feed(body[4 if wide else 0 : _MAX_PROLOG])
        if next(parser.read_events(), None) is None:
            raise RejectionError(
                "too_large",
                f"the message's first {_MAX_PROLOG:,} bytes hold no element; "
                "remove the DTD or comments before its root",
            )

    def _depth(self) -> RejectionError:
        return RejectionError(
            "too_deep",
            f"the message nests deeper than {self._max_depth} elements; "
            "flatten it, or raise STARFEED_MAX_DEPTH",
        )

    def _explain(self, body: bytes, error: etree.XMLSyntaxError) -> RejectionError:
        cause = " ".join(word[:80] for word in error.msg.split()[:60])
        if not body.strip():
            return RejectionError("empty", "the message is empty; publish an XML document")
        if "Excessive depth" in cause:
            return self._depth()
        if "entity amplification" in cause or "entity reference loop" in cause:
            return RejectionError("entities", "the message declares entities; expand them")
        if _SAYS_UTF16.match(body):
            cause += '; it declares utf-16 and is not, so set the queue\'s encoding = "utf-8"'
        elif "encoding" in cause.lower():
            cause += "; if it is not UTF-8 and doesn't say so, set the queue's encoding"
        return RejectionError("malformed", f"the message is not well-formed XML: {cause}")
