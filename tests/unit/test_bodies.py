"""What comes before a body is parsed: the queue's hook, unpacking and the charset."""

import base64
import codecs
import gzip
import zlib

import pytest

from starfeed.errors import ConfigError, RejectionError
from starfeed.formats.readers import Readers
from starfeed.model.load import parse_model
from starfeed.settings import Settings
from tests.support.harness import hour
from tests.support.memory import peak_below
from tests.support.reading import envelope, read_message

XML = "<c><id>1</id><v>Köln</v></c>"
JSON = '{"c": {"id": 1, "v": "Köln"}}'
LATIN, UTF8 = (f'<?xml version="1.0" encoding="{name}"?>{XML}' for name in ("latin1", "utf-8"))


def readers(queue=""):
    table = '[dimensions.c]\nqueue = "q"\nkey = "id"\ncolumns = { id = {}, v = {} }'
    return Readers(parse_model(f"{table}\n[queues.q]\n{queue}"), Settings())


def outcome(body, queue="", **properties):
    try:
        return read_message(readers(queue), "q", body, hour(0), **properties).records[0].values["v"]
    except RejectionError as error:
        return f"{error.kind}: {error.reason}"


def bare_deflate(data):
    return zlib.compress(data, wbits=-zlib.MAX_WBITS)


def in_two_members(data):
    return gzip.compress(data[:9]) + gzip.compress(data[9:])


@pytest.mark.parametrize(("text", "kind"), [(XML, "text/xml"), (JSON, "application/json")])
@pytest.mark.parametrize(
    ("pack", "said"),
    [
        (gzip.compress, "gzip"),
        (gzip.compress, None),
        (in_two_members, "x-gzip"),
        (zlib.compress, "Deflate:UTF-8"),
        (bare_deflate, "deflate"),
        (bytes, "gzip"),
        (bytes, "deflate"),
        (bytes, "utf-8"),
    ],
)
def test_packing(text, kind, pack, said):
    assert outcome(pack(text.encode()), content_type=kind, content_encoding=said) == "Köln"


@pytest.mark.parametrize(("pack", "name"), [(gzip.compress, "gzip"), (zlib.compress, "deflate")])
def test_damaged_packing_is_never_read_in_part(pack, name):
    body = pack(XML.encode())
    for damaged in (body[:-1], body[:-1] + bytes([body[-1] ^ 1]), body + b"more"):
        assert f"malformed: the message is not valid {name}" in outcome(
            damaged, content_encoding=name
        )


@pytest.mark.parametrize(("pack", "name"), [(gzip.compress, "gzip"), (zlib.compress, "deflate")])
def test_a_body_that_unpacks_past_the_limit_is_refused_in_bounded_memory(pack, name):
    body = pack(bytes(200 * 2**20), 1)
    with peak_below(megabytes=50):
        assert "too_large: the message unpacks to more" in outcome(body, content_encoding=name)


@pytest.mark.parametrize(
    ("queue", "pack"), [("", gzip.compress), ('call = "zlib:decompress"', zlib.compress)]
)
def test_a_small_body_that_grows_large_is_heavy(queue, pack):
    small, large = (envelope("q", pack((XML + " " * n).encode())) for n in (1000, 2**20))
    assert readers(queue).decode_if_light(small, hour(0)).records
    assert readers(queue).decode_if_light(large, hour(0)) is None
    assert readers(queue).decode(large, hour(0)).records


@pytest.mark.parametrize(
    ("body", "content_type", "queue"),
    [
        (LATIN.encode("latin1"), "text/xml", ""),
        (LATIN.encode(), 'text/xml; Charset="UTF-8"', ""),
        (UTF8.encode("cp1252"), "text/xml;charset=windows-1252", ""),
        (UTF8.encode("cp037"), "text/xml;charset=IBM037", ""),
        (codecs.BOM_UTF8 + LATIN.encode(), "text/xml; charset=latin1", ""),
        (codecs.BOM_UTF8 + LATIN.encode(), None, ""),
        (LATIN.encode("utf-16"), "text/xml; charset=utf-8", ""),
        (UTF8.encode("latin1"), "text/xml; charset=utf-8", 'encoding = "latin1"'),
        (XML.encode(), "text/xml; charset=nonsense", 'encoding = "utf-8"'),
        (JSON.encode("latin1"), "application/json; charset=iso-8859-1", ""),
        (JSON.encode("utf-8-sig"), "application/json; charset=iso-8859-1", ""),
        (JSON.encode("utf-16"), "application/json", ""),
        (JSON.encode("utf-32"), "application/json", ""),
        (JSON.encode("cp850"), "text/xml; charset=utf-8", 'encoding = "cp850"\nformat = "json"'),
        (XML.encode(), "application/json", 'format = "xml"'),
    ],
)
def test_charsets_and_formats_by_rank(body, content_type, queue):
    assert outcome(body, queue, content_type=content_type) == "Köln"


@pytest.mark.parametrize(
    ("body", "properties", "advice"),
    [
        (JSON, {}, 'the message is JSON, and was read as XML; set the queue\'s format = "json"'),
        (gzip.compress(JSON.encode(), mtime=0), {}, 'format = "json"'),
        (JSON.encode("latin1"), {"content_type": "application/json"}, "not utf-8 text at byte 24"),
        (XML, {"content_type": "text/xml; charset=punycode"}, "'punycode', is unknown"),
        (XML, {"content_type": "text/xml; charset=zlib"}, "'zlib', is unknown"),
        (b"\x28\xb5\x2f\xfd", {"content_encoding": "zstd"}, "is 'zstd', and a queue's call"),
    ],
)
def test_advice(body, properties, advice):
    assert advice in outcome(body, **properties)


def test_the_queues_encoding_outranks_a_byte_order_mark():
    assert "outranks" in outcome(XML.encode("utf-8-sig"), 'encoding = "latin1"')


@pytest.mark.parametrize("prolog", ["", "<!-- a -->"])
def test_a_namespace_need_not_be_a_uri(prolog):
    body = prolog + XML.replace("<c>", '<c xmlns="urn:müller">' + '<x xmlns="a b"/>' * 200)
    assert outcome(body) == "Köln"
    assert "tag mismatch" in outcome(body.replace("</v>", ""))
    assert outcome("<!DOCTYPE c [<!ENTITY e 'x'>]>" + body).startswith("entities")
    assert outcome("<!DOCTYPE c SYSTEM 'c'>" + body.replace("Köln", "&e;")).startswith("entities")


def test_the_hook_runs_first():
    body = base64.b64encode(gzip.compress(XML.encode()))
    assert outcome(body, 'call = "base64:b64decode"', content_encoding="gzip") == "Köln"


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("builtins:float", "call refused the message: could not convert"),
        ("zlib:decompress", "call refused the message: error: Error -3"),
        ("builtins:len", "call gave int; make it return bytes"),
    ],
)
def test_a_hook_that_fails_rejects_the_message(call, reason):
    assert reason in outcome(XML, f'call = "{call}"')


@pytest.mark.parametrize("queue", ['call = "nowhere:f"', 'encoding = "zlib"', 'format = "csv"'])
def test_a_queue_that_cannot_read_is_refused_at_start(queue):
    with pytest.raises(ConfigError, match=r"queues\.q"):
        readers(queue)
