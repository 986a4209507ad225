from collections import Counter
from datetime import UTC, datetime
from itertools import islice

import pytest
from lxml import etree

from starfeed.sandbox.traffic import generate


def records(count, seed=1):
    return [etree.fromstring(body) for _, body in generate(count, seed)]


@pytest.mark.parametrize("count", [0, 1, 2, 3, 10, 11, 999])
def test_gives_exactly_count_messages_each_on_its_own_queue(count):
    messages = list(generate(count, seed=1))
    assert len(messages) == count
    assert all(etree.fromstring(body).tag == queue for queue, body in messages)


def test_the_seed_decides_the_traffic():
    assert list(generate(200, seed=1)) == list(generate(200, seed=1))
    assert list(generate(200, seed=1)) != list(generate(200, seed=2))


def test_a_huge_count_is_streamed():
    assert len(list(islice(generate(10**9, seed=1), 100))) == 100


def test_times_rise_and_are_in_the_past():
    times = [datetime.fromisoformat(record.findtext("updatedat")) for record in records(3000)]
    assert times == sorted(set(times))
    assert times[-1] < datetime.now(UTC)


def test_orders_have_one_to_three_lines_and_refer_to_earlier_members():
    seen, line_counts = set(), set()
    for record in records(3000):
        if record.tag == "order":
            products = record.xpath("lines/line/product/text()")
            assert {record.findtext("customerid"), *products} <= seen
            line_counts.add(len(products))
        else:
            seen.add(record.findtext("code") or record.findtext("id"))
    assert line_counts == {1, 2, 3}


def test_half_are_orders_and_a_third_are_sign_ups():
    traffic = records(3000)
    assert Counter(r.tag for r in traffic) == {"product": 50, "customer": 1475, "order": 1475}
    assert len({r.findtext("id") for r in traffic if r.tag == "customer"}) == 1000


def test_every_change_changes_something_and_most_are_type_2():
    latest, changed = {}, Counter()
    for record in records(3000):
        if record.tag == "customer":
            values = {child.tag: child.text for child in record if child.tag != "updatedat"}
            if before := latest.get(values["id"]):
                names = {name for name in values if values[name] != before[name]}
                assert names
                changed.update(names)
            latest[values["id"]] = values
    assert set(changed) == {"surname", "maritalstatus", "city", "country"}
    assert changed["city"] + changed["maritalstatus"] > 3 * changed["surname"]
