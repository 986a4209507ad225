"""What to do about a body that gave no tree."""

from starfeed.errors import RejectionError
from starfeed.formats.body.labels import Way
from starfeed.formats.body.marks import looks_like_json, looks_like_xml, marked_charset
from starfeed.formats.raw import quoted
from starfeed.model.envelope import Label


def undecodable(error: UnicodeError, body: bytes, way: Way) -> RejectionError:
    place = f" at byte {error.start + 1:,}" if isinstance(error, UnicodeDecodeError) else ""
    return RejectionError(
        "malformed",
        f"the message is not {way.charset_of(body)} text{place}; "
        "name its charset in the queue's encoding, or in a load's --encoding",
    )


def advised(error: RejectionError, body: bytes, way: Way, label: Label) -> RejectionError:
    """Says what the body is, if it is not the kind of document that it was taken for."""
    if error.kind != "malformed":
        return error
    if not body.strip():
        return RejectionError("empty", "the message is empty; publish an XML or JSON document")
    is_xml, is_json, mark = looks_like_xml(body), looks_like_json(body), marked_charset(body)
    if way.is_json and is_xml:
        reason = 'the message is XML, and was read as JSON; set the queue\'s format = "xml"'
    elif is_json and not way.is_json:
        reason = (
            'the message is JSON, and was read as XML; set the queue\'s format = "json", '
            "or send it with the content type application/json"
        )
    elif way.encoding and mark:
        reason = f"{error.reason}; it is marked as {mark}, and the queue's encoding outranks that"
    elif is_xml or is_json:
        return error
    else:
        said = label.content_encoding
        packing = f"its content encoding is {quoted(said)}, and " if said else ""
        reason = f"{error.reason}; {packing}a queue's call can turn other bodies into XML or JSON"
    return RejectionError("malformed", reason)
