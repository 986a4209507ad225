"""After `erase`, none of the member's values is anywhere in the database, and none comes back."""

from functools import partial

import pytest

from tests.support import mending
from tests.support.harness import among, customer, order

NAME = {"firstname": "Zebedee", "surname": "Quirkhaven"}
VALUES = ["Zebedee", "Quirkhaven", "Xanadu", "Yggdrasil", "Wakanda", "1987-06-05"]


found = partial(mending.found, values=VALUES)


BAD = [
    customer(7, 5, city="Wakanda", signupdate="Zebedee", nickname="Quirkhaven", **NAME),
    among(customer(8, 5, city="Oslo"), customer(7, 6, signupdate="never", **NAME)),
    ("customer", customer(7, 5, city="Wakanda", **NAME)[1][:-20]),
    ("customer", '<customer id="7" surname="Quirkhaven" signupdate="Xanadu"/>'.encode("utf-16")),
    ("order", customer(7, 5, **NAME)[1]),
]


@pytest.fixture
async def shop(warehouse):
    await warehouse.load(
        customer(7, 1, city="Xanadu", signupdate="1987-06-05", **NAME),
        customer(7, 3, city="Yggdrasil"),
        customer(8, 1, city="Paris", surname="Staying"),
        customer(8, 2, city="Rome"),
        order(1, 2, customer=7, lines=[("P", 2, "10.00")]),
        order(2, 4, customer=7, lines=[("P", 1, "5.00")]),
    )
    return warehouse


async def test_erase_leaves_no_value_and_keeps_keys_facts_and_other_members(shop, starfeed):
    garbled = ("customer", "id=7 name=Zebedee")
    unrelated = ("customer", customer(77, 5, city="Lima")[1][:-5])
    await shop.load(*BAD, garbled, unrelated)
    await shop.connection.execute("ANALYZE")
    assert {"dw.dim_customer", "etl.change", "bodies", "kept", "statistics"} <= dict(
        await found(shop)
    ).keys()
    spans = await shop.versions("customer_key", where="customer_id = 7")
    facts = await shop.rows("SELECT order_id, customer_key, amount FROM dw.fact_order_line")

    assert starfeed.json("erase", "customer", 7) == {
        "versions": 2,
        "changes": 2,
        "facts": 0,
        "messages": 2,
        "rejects": 6,
        "remaining_columns": ["fact_order_line.status"],
        "unreadable_messages": 1,
        "dry_run": False,
    }

    assert await found(shop) == set()
    assert await shop.versions("customer_key", where="customer_id = 7") == spans
    assert await shop.rows("SELECT order_id, customer_key, amount FROM dw.fact_order_line") == facts
    assert await found(shop, values=["Oslo", "Lima"]) == {("bodies", "Oslo"), ("bodies", "Lima")}
    starfeed("rejects", "replay", "--all", code=1)
    assert await found(shop) == set()
    assert [v[0] for v in await shop.versions(where="customer_id = 8")] == ["Paris", "Rome", "Oslo"]
    starfeed("verify")


async def test_what_arrives_later_is_blanked_too(shop, starfeed, tmp_path):
    starfeed("erase", "customer", 7)
    await shop.load(customer(7, 2, city="Xanadu", **NAME), customer(7, city="Wakanda", **NAME))
    await shop.load(*BAD)
    rows = tmp_path / "extract.csv"
    rows.write_text(
        "id,surname,city,signupdate,note\n7,Quirkhaven,Xanadu,1987-06-05,\n"
        "7,Quirkhaven,Wakanda,never,Zebedee\n7,Quirkhaven,Wakanda\n"
    )
    starfeed("load", "customer", "--file", rows, "--at", "2023-01-01", code=1)
    records = tmp_path / "extract.xml"
    records.write_text(among(customer(7, city="Yggdrasil"), BAD[0])[1])
    starfeed("load", "customer", "--file", records, "--at", "2023-02-01", code=1)

    assert await shop.value("SELECT count(*) FROM etl.reject") == len(BAD) + 3
    assert await found(shop) == set()
    starfeed("verify")


async def test_a_rejects_headers_go_with_its_values(shop, starfeed):
    await shop.load(BAD[0], headers={"who": "Zebedee"}, correlation_id="Quirkhaven")
    starfeed("erase", "customer", 7)
    assert await found(shop) == set()


async def test_a_member_can_be_erased_before_it_arrives_and_twice(shop, starfeed):
    assert "--unseen" in starfeed("erase", "customer", 9, code=2).stderr
    assert await shop.value("SELECT count(*) FROM etl.erased") == 0
    assert "versions 0, changes 0," in starfeed("erase", "customer", 9, "--unseen").stdout
    await shop.load(customer(9, 1, city="Vinland"))
    said = starfeed("erase", "customer", 9).stdout
    assert "versions 1, changes 1, facts 0, messages 0, rejects 0" in said
    assert "its business key" in said
    assert await found(shop, values=["Vinland"]) == set()
    assert "is not a number" in starfeed("erase", "customer", "nine", code=2).stderr
