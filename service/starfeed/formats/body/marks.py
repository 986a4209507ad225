"""What a body's first bytes show."""

import codecs
import re

# UTF-32's are looked for first, since one of them begins as UTF-16's does.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
GZIP_MARK = b"\x1f\x8b"
START_BYTES = 4096
_SKIPPED = b"\xef\xbb\xbf\xff\xfe \t\r\n"
# Not `[Id],[Name]` or `{6F96-...},Ann`, which begin delimited text.
_JSON_START = re.compile(rb"""[\[\s]*(\{\s*["'}]|\{\s*\w+\s*:|\]\s*$)""")


def marked_charset(body: bytes) -> str | None:
    marks = _BYTE_ORDER_MARKS
    return marks.get(body[:4]) or marks.get(body[:3]) or marks.get(body[:2])


def _start(body: bytes) -> bytes:
    """Without its NULs, UTF-16 begins as UTF-8 does."""
    return body[:START_BYTES].replace(b"\0", b"").lstrip(_SKIPPED)


def looks_like_xml(body: bytes) -> bool:
    return _start(body).startswith(b"<")


def looks_like_json(body: bytes) -> bool:
    return _JSON_START.match(_start(body)) is not None
