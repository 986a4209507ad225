"""How a body is read, by its label and its queue."""

import re
from dataclasses import dataclass
from email.message import Message

from starfeed.errors import RejectionError
from starfeed.formats.body.marks import (
    GZIP_MARK,
    START_BYTES,
    looks_like_json,
    looks_like_xml,
    marked_charset,
)
from starfeed.formats.body.packing import says_deflate, unpacked
from starfeed.formats.raw import quoted
from starfeed.model.charsets import is_charset
from starfeed.model.envelope import Label
from starfeed.model.file import QueueSpec
from starfeed.model.hooks import Hook


@dataclass(frozen=True, slots=True)
class Way:
    is_json: bool
    hook: Hook | None = None
    is_deflated: bool = False
    encoding: str | None = None  # the queue's
    charset: str | None = None  # the content type's

    def charset_of(self, body: bytes) -> str:
        return self.encoding or marked_charset(body) or self.charset or "utf-8"

    def text(self, body: bytes) -> str:
        """Raises UnicodeError if the body is not in its charset."""
        if (charset := self.charset_of(body)) != "utf-8" and not is_charset(charset):
            raise RejectionError(
                "malformed",
                f"the charset of its content type, {quoted(charset)}, is unknown; "
                "set the queue's encoding",
            )
        return body.decode(charset).removeprefix("\ufeff")


def way_of(queue: QueueSpec, hook: Hook | None, label: Label) -> Way:
    header = Message()
    header["content-type"] = content_type = re.sub(r"[^ -~]", " ", label.content_type or "")
    says_json = "json" in content_type.partition(";")[0].lower()
    if label.is_redacted:
        return Way(says_json, encoding="utf-8")
    charset = header.get_param("charset")
    return Way(
        queue.format == "json" if queue.format else says_json,
        hook,
        says_deflate(label.content_encoding),
        queue.encoding,
        charset if isinstance(charset, str) and charset else None,
    )


def properties_of(file: bytes) -> dict[str, str]:
    """The content type and encoding that a careful producer would send this file with."""
    start = unpacked(file, False, START_BYTES).data
    properties = {"content_encoding": "gzip"} if file.startswith(GZIP_MARK) else {}
    if looks_like_xml(start):
        return properties | {"content_type": "application/xml"}
    return properties | ({"content_type": "application/json"} if looks_like_json(start) else {})
