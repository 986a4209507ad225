"""A body to its tree: the queue's hook, then unpacking, then the charset, then the parser."""

from functools import lru_cache, partial
from typing import NamedTuple

from starfeed.errors import RejectionError
from starfeed.formats.body.advice import advised, undecodable
from starfeed.formats.body.labels import way_of
from starfeed.formats.body.marks import GZIP_MARK, looks_like_json, looks_like_xml
from starfeed.formats.body.packing import unpacked
from starfeed.formats.json.document import JsonParser
from starfeed.formats.json.salvage import salvaged, unescaped
from starfeed.formats.tree.limits import Limits
from starfeed.formats.tree.node import Element
from starfeed.formats.xml.document import XmlParser
from starfeed.model.envelope import UNLABELLED, Label
from starfeed.model.file import QueueSpec
from starfeed.model.hooks import Hook
from starfeed.model.weight import LIGHT_BYTES, WeightError
from starfeed.settings import Settings

_GZIP = GZIP_MARK[0]


class Salvage(NamedTuple):
    """What can be made of a rejected body."""

    top: Element | None
    is_sound: bool  # `top` is all of it
    text: str  # as near as can be to what a person would read in it


class Opener:
    def __init__(self, queue: QueueSpec, hook: Hook | None, settings: Settings) -> None:
        self._limits = Limits(settings)
        self._xml, self._json = XmlParser(self._limits), JsonParser(self._limits)
        self._way_of = lru_cache(maxsize=64)(partial(way_of, queue, hook))
        self._last = UNLABELLED, self._way_of(UNLABELLED)  # The next body mostly has this label.

    def open(self, body: bytes, label: Label, is_light: bool) -> tuple[Element, int]:
        """The tree, and its size as plain bytes. If `is_light`, a large one is a WeightError."""
        last, way = self._last
        if label is not last:
            self._last = label, (way := self._way_of(label))
        limits = self._limits
        if way.hook and len(body) <= limits.bytes:
            body = _called(way.hook, body)
        if (size := len(body)) > limits.bytes:
            raise limits.too_long(size)
        if way.is_deflated or (body and body[0] == _GZIP):
            most = min(limits.bytes, LIGHT_BYTES) if is_light else limits.bytes
            body, fault = unpacked(body, way.is_deflated, most)
            if (size := len(body)) > limits.bytes:
                raise limits.unpacks_too_long()
            if fault:
                raise RejectionError("malformed", f"{fault}; have it sent again")
        if size > LIGHT_BYTES and is_light:
            raise WeightError("the message is too large to be read beside others")
        try:
            if way.is_json:
                return self._json.parse(way.text(body)), size
            if way.encoding or way.charset:
                return self._xml.parse(way.text(body).encode(), is_utf8=True), size
            return self._xml.parse(body), size
        except UnicodeError as error:
            raise undecodable(error, body, way) from None
        except RejectionError as error:
            raise advised(error, body, way, label) from None

    def salvage(self, body: bytes, label: Label) -> Salvage:
        """It goes by what the body looks like, since a wrong format may be why it was rejected."""
        way, most = self._way_of(label), self._limits.bytes
        is_sound = len(body) <= most
        try:
            body = _called(way.hook, body) if way.hook and is_sound else body
        except RejectionError:
            is_sound = False
        body, fault = unpacked(body, way.is_deflated, most)
        is_sound, body = is_sound and not fault and len(body) <= most, body[:most]
        try:
            text, is_utf8 = way.text(body), bool(way.encoding or way.charset)
            body = text.encode() if is_utf8 else body
        except (UnicodeError, RejectionError):
            # Only XML can say for itself what its charset is.
            is_sound = is_sound and looks_like_xml(body)
            text, is_utf8 = body.decode(errors="replace"), False
        text = text.replace("\0", "")  # Without its NULs, UTF-16 reads as the Latin letters in it.
        if looks_like_json(body) or (way.is_json and not looks_like_xml(body)):
            try:
                return Salvage(self._json.parse(text), is_sound, unescaped(text))
            except RejectionError:
                top = self._json.tree(salvaged(text, self._limits))
                return Salvage(top, False, unescaped(text))
        try:
            return Salvage(self._xml.parse(body, is_utf8), is_sound, text)
        except RejectionError:
            return Salvage(self._xml.salvage(body, is_utf8), False, text)


def _called(hook: Hook, body: bytes) -> bytes:
    try:
        result = hook(body)
    except Exception as error:  # One message must not stop its queue, and a reject loses nothing.
        kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
        raise RejectionError(
            "malformed", f"the queue's call refused the message: {kind}{str(error)[:500]}"
        ) from None
    if not isinstance(result, bytes | bytearray):
        raise RejectionError(
            "malformed", f"the queue's call gave {type(result).__name__}; make it return bytes"
        )
    return bytes(result)
