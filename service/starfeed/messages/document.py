"""Bytes to an XML tree, within the limits. No entity or DTD is ever loaded."""

import re
from typing import Any

from lxml import etree

from starfeed.errors import RejectionError
from starfeed.settings import Settings

Element = etree._Element

PARSER_OPTIONS: dict[str, Any] = {
    "resolve_entities": False,
    "load_dtd": False,
    "no_network": True,
    "collect_ids": False,
    # Left in, a comment inside a value would cut its text short.
    "remove_comments": True,
    "remove_pis": True,
    # libxml2's own limit on a text is below the limit on a message.
    "huge_tree": True,
}
_SAYS_UTF16 = re.compile(rb"(\xef\xbb\xbf)?\s*<\?xml[^>]{0,100}utf-?16", re.IGNORECASE)


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def refuse_entities(root: Element, warnings: Any) -> None:
    dtd = root.getroottree().docinfo.internalDTD
    if dtd is not None and (dtd.entities() or warnings):
        raise RejectionError(
            "entities", "the message declares or uses entities, which are never loaded; expand them"
        )


class Parser:
    def __init__(self, encoding: str | None, settings: Settings) -> None:
        self._parser = etree.XMLParser(encoding=encoding, **PARSER_OPTIONS)
        self._max_bytes = settings.max_message_bytes
        self._max_depth = settings.max_depth
        self._too_deep = etree.XPath(f"boolean({'/*' * (settings.max_depth + 1)})")

    def parse(self, body: bytes) -> Element:
        if len(body) > self._max_bytes:
            raise RejectionError(
                "too_large",
                f"the message has {len(body):,} bytes and the limit is {self._max_bytes:,}; "
                "split it, or raise STARFEED_MAX_MESSAGE_BYTES",
            )
        try:
            root: Element = etree.fromstring(body, self._parser)
        except etree.XMLSyntaxError as error:
            raise self._explain(body, error) from None
        # Both checks cost more than a small message's parse, and the bytes often rule them out.
        if b"!" in body:
            refuse_entities(root, self._parser.error_log)
        if len(body) > 7 * self._max_depth and self._too_deep(root):
            raise self._depth()
        return root

    def _depth(self) -> RejectionError:
        return RejectionError(
            "too_deep",
            f"the message nests deeper than {self._max_depth} elements; "
            "flatten it, or raise STARFEED_MAX_DEPTH",
        )

    def _explain(self, body: bytes, error: etree.XMLSyntaxError) -> RejectionError:
        cause = " ".join(error.msg.split())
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
