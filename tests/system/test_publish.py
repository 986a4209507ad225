"""`publish` and `check` send a file as a producer would."""

import gzip
import json

CUSTOMER = {"customer": {"id": 1, "city": "Köln"}}


def test_files_are_labelled_for_what_they_are(starfeed, tmp_path):
    files = [tmp_path / name for name in ("a.json", "b.json.gz", "c.xml")]
    files[0].write_text(json.dumps(CUSTOMER))
    files[1].write_bytes(gzip.compress(json.dumps(CUSTOMER).encode()))
    files[2].write_text("<customer><id>1</id><city>Köln</city></customer>")
    results = starfeed.json("check", "customer", *files)
    assert [each["records"][0]["values"] for each in results] == [{"city": "Köln"}] * 3
    starfeed("publish", "customer", *files)
    with starfeed.channel() as channel:
        sent = [channel.basic_get("customer")[1] for _ in files]
    assert [(each.content_type, each.content_encoding) for each in sent] == [
        ("application/json", None),
        ("application/json", "gzip"),
        ("application/xml", None),
    ]


def test_the_flags_reach_the_message_and_only_its_queue(starfeed):
    flags = ["--routing-key", "crm.moved", "--header", "system=a=b", "--property", "type=Moved"]
    starfeed("publish", "customer", "-", *flags, "--content-type", "text/xml", input="<a/>")
    with starfeed.channel() as channel:
        method, sent, _ = channel.basic_get("customer")
    assert (method.routing_key, sent.headers["system"]) == ("crm.moved", "a=b")
    assert (sent.type, sent.content_type) == ("Moved", "text/xml")
    refused = starfeed("publish", "order", "-", "--routing-key", "customer", input="<a/>", code=2)
    assert "would get a copy" in refused.stderr
