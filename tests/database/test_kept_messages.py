"""Messages are kept as they came, can be found, and go when they are old."""

import gzip
from datetime import UTC, datetime

from starfeed.model.load import builtin_text
from starfeed.operations.messages import expire
from tests.support.harness import customer, eventually, hour, order, product
from tests.support.loading import replayed
from tests.support.mending import numbered


def listed(starfeed, *flags):
    return [row["message_number"] for row in starfeed.json("messages", "list", *flags)]


async def test_messages_are_listed_and_shown_as_they_came(warehouse, starfeed):
    [first] = await numbered(warehouse, customer(city="A"), headers={"shop": "Zürich"})
    between = datetime.now(UTC).isoformat()
    packed = "product", gzip.compress(product(name="Pen")[1].encode())
    good, bad, third = await numbered(warehouse, customer(2), customer("x"), packed)
    assert listed(starfeed) == [third, good, first]
    assert listed(starfeed, "--queue", "customer", "--since", between) == [good]
    assert listed(starfeed, "--until", between) == [first]
    assert "older ones" in starfeed("messages", "list", "--limit", 2).stderr

    shown = starfeed.json("messages", "show", first)
    assert (shown["queue"], shown["body"]) == customer(city="A")
    assert shown["properties"] == {"headers": {"shop": "Zürich"}, "routing_key": "customer"}
    assert starfeed("messages", "show", good, "--body").stdout == customer(2)[1]
    assert "<name>Pen</name>" in starfeed("messages", "show", third).stdout
    assert "rejects show 1" in starfeed("messages", "show", bad, code=1).stderr
    assert "is not kept" in starfeed("messages", "show", 5, code=1).stderr

    await replayed(warehouse, 1, corrected=customer(3)[1])
    assert listed(starfeed) == [third, bad, good, first]
    assert starfeed("messages", "show", bad, "--body").stdout == customer(3)[1]


async def test_workers_remove_what_is_older_than_its_queue_allows(database, starfeed):
    model = builtin_text().replace('record = "customer"', 'record = "customer"\nwhere.t = ""')
    model += '[queues.order]\nkeep_messages = "forever"\n[queues.product]\nkeep_messages = 0'
    await database.migrate(model)
    _, kept, _ = await numbered(database, customer(t=1), order(1, 1), product())
    await database.connection.execute(
        "UPDATE etl.message_block SET last_received_at = now() - interval '91 days'"
    )
    [recent] = await numbered(database, customer(2, t=1))
    assert not await expire(database.connection, database.star, "order")
    starfeed.use_model(model)
    worker = starfeed.start()
    await eventually(lambda: listed(starfeed) == [recent, kept])
    assert worker.is_ready()
    assert await database.rows("SELECT message_number FROM etl.mention") == [(recent,)]


async def test_history_gives_a_facts_rows_and_each_records_message(warehouse, starfeed):
    lines = [("P", 1, "1.00"), ("Q", 2, "2.50")]
    numbers = await numbered(warehouse, order(5, 1, at=1), order(5, 1, lines=lines, at=2))
    story = starfeed.json("history", "order_line", 5)
    assert [row["amount"] for row in story["rows"]] == ["1.00", "5.00"]
    assert [each["message_number"] for each in story["changes"]] == numbers
    assert [len(each["lines"]) for each in story["changes"]] == [1, 2]
    starfeed("retract", "order_line", 5, "--at", hour(2).isoformat())
    shown = starfeed("history", "fact_order_line", 5).stdout
    assert str(numbers[1]) in shown.partition("Retracted")[2]
    assert "has no fact with that key" in starfeed("history", "order_line", 6, code=1).stderr
