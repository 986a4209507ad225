"""`erase` reaches facts' personal columns and kept messages, and no mending brings them back."""

import pytest

from starfeed.model.envelope import Span
from starfeed.model.load import builtin_text
from starfeed.operations.mend.choices import OneKey
from starfeed.operations.messages import list_messages
from tests.support.harness import among, customer, hour, order, xml
from tests.support.loading import load_fixture as load_fixture
from tests.support.loading import replayed
from tests.support.mending import (
    all_rows,
    erased,
    found,
    numbered,
    pruned,
    reprocessed,
    retracted,
    undone,
)
from tests.support.models import assert_sound

PLAIN = (
    builtin_text()
    .replace("status = {}", "status = {}\nship_to = { }")
    .replace("amount =", "engraving = { }\namount =")
    .replace('record = "customer"', 'record = "customer"\nwhere = { test = [""] }')
    .replace('record = "order"', 'record = "order"\nwhere = { test = [""] }')
    + """
    [[facts.order_line.sources]]
    record = "shipped"
    absent = "keep"
    """
)
MODEL = PLAIN.replace("{ }", '{ personal = "customer" }')
SECRETS = ["Xanadu", "Quirk"]
ROWS = "SELECT order_id, status, ship_to, amount::integer FROM dw.fact_order_line ORDER BY 1"


def sale(id, at, who=7, ship_to="Xanadu", **values):
    queue, body = order(id, 1, who, at=at, ship_to=ship_to, status="new", **values)
    engraving = xml("engraving") if ship_to != "Xanadu" else "<engraving>Quirk</engraving>"
    return queue, body.replace("</line>", f"{engraving}</line>")


def shipped(id, at, **values):
    return "order", xml("shipped", id=id, updatedat=hour(at).isoformat(), **values)


@pytest.fixture
async def shop(warehouse):
    await warehouse.migrate(MODEL)
    await warehouse.load(customer(7, 1, city="Xanadu"), customer(8, 1, city="Paris"))
    await warehouse.load(sale(1, 1), sale(2, 1, 8, "Rue A"))
    return warehouse


async def test_every_record_of_a_fact_that_ever_pointed_at_the_member_is_blanked(shop):
    await shop.load(
        *(sale(3, 1), sale(3, 2, who=8)),  # It has moved to another customer.
        *(sale(4, 1), sale(4, 2, deleted="true")),
        shipped(5, 1, customerid=7, ship_to="Xanadu"),  # It waits.
        shipped(1, 2, status="sent", ship_to="Xanadu"),
        shipped(1, 3, ship_to="Xanadu", orderdate="soon"),  # A reject that doesn't name the member.
        sale(6, 1, deleted="maybe"),
    )
    await shop.connection.execute("ANALYZE")
    before = await all_rows(shop, "dw", "etl")
    trial = await erased(shop, "customer", 7, dry_run=True)
    assert await all_rows(shop, "dw", "etl") == before
    erasure = await erased(shop, "customer", 7)
    assert erasure == trial
    assert (erasure.facts, erasure.messages, erasure.rejects) == (4, 8, 2)
    assert erasure.remaining_columns == ["fact_order_line.status"]
    assert await found(shop, SECRETS) == set()
    assert await shop.rows(ROWS) == [
        ("1", "sent", None, 1),
        ("2", "new", "Rue A", 1),
        ("3", "new", None, 1),
    ]
    assert ("kept", "Rue A") in await found(shop, ["Rue A"])
    await assert_sound(shop, rejects=2)


async def test_what_arrives_later_is_blanked_and_so_is_that_facts_past(shop, load):
    await erased(shop, "customer", 7)
    await shop.load(sale(3, 1, who=8), shipped(4, 2, ship_to="Xanadu"))
    await shop.load(shipped(4, 4, ship_to="Xanadu", orderdate="soon"))
    assert await found(shop, SECRETS)
    await shop.load(sale(3, 2), sale(4, 1), shipped(1, 2, ship_to="Xanadu"), sale(9, 1, deleted=3))
    header = "id,orderdate,customerid,shipto,product,quantity,unitprice,engraving,test\n"
    rows = "10,2024-01-01,7,Xanadu,P,1,1,Quirk,\n11,2024-01-01,7,Xanadu,P,one,1,Quirk,\n"
    await load("order_line", header + rows, at=hour(1))
    assert await found(shop, SECRETS) == set()
    assert [row[0] for row in await shop.rows(ROWS)] == ["1", "10", "2", "3", "4"]


async def test_a_message_loses_its_body_even_if_the_record_was_not_logged(shop):
    both = among(customer(7, 2, city="Xanadu"), customer(8, 2, city="Rome"))
    skipped = [customer(7, 3, city="Xanadu", test=1), sale(1, 2, 8, test=1), sale(9, 2, test=1)]
    await shop.load(both, *skipped, customer("?", 1, test=1))
    await shop.load(customer(7, 1, city="Xanadu"), headers={"who": "Quirk"})  # a repeat
    retraction = await retracted(shop, await numbered(shop, customer(7, 4, surname="Quirk")))
    assert (await erased(shop, "customer", 7)).unreadable_messages == 1
    assert await found(shop, SECRETS) == set()

    await shop.load(both, *skipped, customer(7, 5, city="Xanadu", signup_date="never"))
    reject_id = await shop.value("SELECT reject_id FROM etl.reject")
    assert await replayed(shop, reject_id, corrected=customer(7, 5, city="Xanadu")[1]) == [None]
    await shop.migrate(MODEL.replace('where = { test = [""] }', "", 1))
    report = await reprocessed(shop)
    assert (report.totals["erased"], report.left.total()) == (13, 1)
    await undone(shop, retraction)
    assert await found(shop, SECRETS) == set()
    assert await shop.versions(where="customer_id = 8") == [("Paris", 1, 2), ("Rome", 2, None)]
    await assert_sound(shop)


async def test_a_message_is_found_after_prune_or_reprocess_has_dropped_its_entry(shop):
    await shop.load(customer(7, 2, surname="Quirk"), sale(1, 2), sale(1, 3))
    await pruned(shop, hour(4))
    await shop.load(customer(7, 2, surname="Quirk"))  # It repeats what stands.
    await shop.load(customer(7, 5, city="Xanadu", other=70))
    await shop.migrate(MODEL.replace('"id", type = "bigint"', '"other | id", type = "bigint"'))
    await reprocessed(
        shop, since=(await list_messages(shop.connection, shop.star, Span(), 1))[0]["received_at"]
    )
    await erased(shop, "customer", 7)
    assert "kept" not in dict(await found(shop, SECRETS))
    assert await shop.versions(where="customer_id = 70") == [("Xanadu", 5, None)]


async def test_a_column_that_becomes_personal_is_blanked_for_those_erased_before(warehouse):
    await warehouse.migrate(PLAIN)
    await warehouse.load(sale(1, 1), sale(2, 1, 8, "Rue A"), sale(3, 1), sale(4, 1, deleted=2))
    await retracted(warehouse, OneKey(warehouse.star.table("order_line"), ("3",)))
    erasure = await erased(warehouse, "customer", 7)
    assert "fact_order_line.ship_to" in erasure.remaining_columns
    await warehouse.migrate(MODEL)
    assert await found(warehouse, SECRETS) == set()
    assert [row[2] for row in await warehouse.rows(ROWS)] == [None, "Rue A"]


async def test_a_member_that_only_a_later_model_reads_is_erased_by_reprocess(warehouse):
    await warehouse.migrate(MODEL.replace('"id", type = "bigint"', '"other", type = "bigint"'))
    await warehouse.load(customer(7, 1, city="Xanadu", other=70))
    await warehouse.migrate(MODEL)
    await erased(warehouse, "customer", 7, unseen=True)
    await reprocessed(warehouse)
    assert await found(warehouse, SECRETS) == set()
