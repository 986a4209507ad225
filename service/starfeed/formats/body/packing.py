"""Unpacks gzip and deflate, never to more than a limit."""

import gzip
import io
import re
import zlib
from contextlib import suppress
from typing import NamedTuple

from starfeed.formats.body.marks import GZIP_MARK, looks_like_json, looks_like_xml
from starfeed.model.envelope import Envelope

_GZIP_BITS = 16 + zlib.MAX_WBITS
_PIECE = 2**16
_FAULT = "the message is not valid {}: it is cut short or damaged"


class Unpacked(NamedTuple):
    data: bytes  # as far as it could be read, and up to a piece past the limit
    fault: str | None = None


def says_deflate(content_encoding: str | None) -> bool:
    """Spring adds the charset, as in `deflate:UTF-8`."""
    return not {"deflate", "zlib"}.isdisjoint(re.findall(r"\w+", (content_encoding or "").lower()))


def unpacked(body: bytes, is_deflated: bool, limit: int) -> Unpacked:
    """gzip is known by its mark, with which no XML or JSON begins. deflate has none.

    A body may be plain whatever its label says: a hook, or whoever corrected it, has unpacked it.
    """
    if body.startswith(GZIP_MARK):
        return _gunzipped(body, limit)
    if is_deflated:
        result = _inflated(body, limit)
        if not (result.fault and (looks_like_xml(body) or looks_like_json(body))):
            return result
    return Unpacked(body)


def _gunzipped(body: bytes, limit: int) -> Unpacked:
    # The usual body is one sound member, which zlib unpacks in a fifth of the time.
    with suppress(zlib.error):
        stream = zlib.decompressobj(_GZIP_BITS)
        data = stream.decompress(body, limit + 1)
        if len(data) > limit or (stream.eof and not stream.unused_data):
            return Unpacked(data)
    pieces, size = [], 0
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
            while size <= limit and (piece := file.read1(_PIECE)):
                pieces.append(piece)
                size += len(piece)
    except (OSError, EOFError, zlib.error):
        return Unpacked(b"".join(pieces), _FAULT.format("gzip"))
    return Unpacked(b"".join(pieces))


def _inflated(body: bytes, limit: int) -> Unpacked:
    """HTTP's deflate has zlib's header, and .NET's has none."""
    header = int.from_bytes(body[:2])
    has_header = header >> 8 & 0x0F == zlib.DEFLATED and header % 31 == 0
    stream = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
    try:
        data = stream.decompress(body, limit + 1)
    except zlib.error:
        data = b""
    if len(data) > limit or (stream.eof and not stream.unused_data):
        return Unpacked(data)
    return Unpacked(data, _FAULT.format("deflate"))


def readable(envelope: Envelope, limit: int) -> bytes:
    """Its body, for a person to read. It may end soon after `limit`."""
    body = bytes(envelope.body)
    return unpacked(body, says_deflate(envelope.label.content_encoding), limit).data or body
