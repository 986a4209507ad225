"""A stream keeps its messages, so the worker keeps its place in it."""

import re

from starfeed.model.load import builtin_text
from tests.support.harness import customer, eventually
from tests.support.moves import ONLY_CUSTOMERS, assert_history, cities, consuming, move
from tests.support.queues import declare
from tests.support.relay import COMMIT, Relay

STREAM = {"x-queue-type": "stream"}


def drain(starfeed):
    return starfeed("run", "--drain", *ONLY_CUSTOMERS)


def make_again(starfeed, names):
    with starfeed.channel() as channel:
        channel.queue_delete("customer")
    declare(starfeed, STREAM)
    move(starfeed, names)


async def test_a_stream_is_read_from_its_start_and_resumed_after_a_crash(starfeed, warehouse):
    declare(starfeed, STREAM)
    names = [*"AB" * 2500, "C"]  # more than a window, and nothing but the offset tells them apart
    move(starfeed, names[:-3])
    with Relay(warehouse.url) as relay:
        relay.go_silent(after=COMMIT)
        worker = await consuming(starfeed, "--database-url", relay.url, "--batch-size", 100)
        await eventually(relay.is_silent, 10)
        worker.kill()
    drain(starfeed)
    move(starfeed, names[-3:], headers={b"\xff": 1, "x-stream-offset": 0})
    drain(starfeed)
    await assert_history(warehouse.url, names)
    assert await warehouse.rows("SELECT sum(messages), sum(repeats) FROM etl.batch") == [(5001, 0)]


async def test_a_stream_has_one_reader_even_under_event_time(starfeed, database):
    model = builtin_text() + '\n[queues.customer]\nordering = "event_time"\n'
    starfeed.use_model(model)
    await database.migrate(model)
    declare(starfeed, STREAM)
    first = await consuming(starfeed)
    second = starfeed.start(*ONLY_CUSTOMERS)
    await eventually(lambda: second.events("standing by"), 10)
    starfeed.publish(customer(1, 1, city="A"))
    await eventually(lambda: first.events("committed"))
    first.kill()
    starfeed.publish(customer(1, 2, city="B"))
    await assert_history(database.url, "AB")
    assert await database.value("SELECT sum(messages) FROM etl.batch") == 2


async def test_a_stream_that_is_made_again_is_read_from_its_start(starfeed, warehouse):
    declare(starfeed, STREAM)
    move(starfeed, "ABC")
    worker = await consuming(starfeed)
    await eventually(lambda: worker.committed() == 3, 10)  # They may come in several batches.
    worker.kill()
    make_again(starfeed, "XYCD")  # with the same message at the stored offset
    worker = await consuming(starfeed)
    await assert_history(warehouse.url, "ABCXYCD")

    with starfeed.channel() as channel:
        channel.queue_delete("customer")
    await eventually(lambda: any("was deleted" in x["cause"] for x in worker.events("outage")))
    declare(starfeed, STREAM)
    move(starfeed, "XY")  # and one that ends before it
    await assert_history(warehouse.url, "ABCXYCDXY")
    assert len(worker.events("the stream was made again")) == 2


async def test_messages_that_retention_removed_unread_leave_a_reject(starfeed, warehouse):
    def oldest():
        with starfeed.channel() as channel:
            channel.basic_qos(prefetch_count=1)
            deliveries = channel.consume("customer", arguments={"x-stream-offset": "first"})
            _, properties, body = next(deliveries)
        return properties.headers["x-stream-offset"], re.search(r"C\d+", body.decode())[0]

    declare(starfeed, STREAM | {"x-max-length-bytes": 2000, "x-stream-max-segment-size-bytes": 500})
    names = cities(40)
    move(starfeed, names[:1])
    worker = await consuming(starfeed)
    await eventually(lambda: worker.events("committed"), 10)
    worker.kill()
    for name in names[1:]:
        move(starfeed, [name])
    await eventually(lambda: oldest()[0] > 20)
    for _ in range(2):
        drain(starfeed)
    offset, name = oldest()
    kept = names[names.index(name) :]
    assert [city for city, *_ in await warehouse.versions()] == [names[0], *kept]
    [(kind, reason)] = await warehouse.rows("SELECT kind, reason FROM etl.reject")
    assert kind == "expired"
    assert f"offsets 1 to {offset - 1} " in reason
