"""Which messages count as repeats, how long that is remembered, and odd AMQP properties."""

import pika
import pytest

from starfeed.broker.delivery import FINGERPRINT_BYTES
from starfeed.control.checkpoints import CHECKPOINT_BYTES, prune, read_checkpoint, read_position
from tests.support.harness import customer, eventually, product
from tests.support.moves import ONLY_CUSTOMERS, assert_history, cities, consuming, move
from tests.support.queues import declare, quorum

ODD_PROPERTIES = [
    {"timestamp": 1_700_000_000_000_000},  # microseconds
    {"timestamp": 638_400_000_000_000_000},  # .NET ticks
    {"timestamp": 2**64 - 1},
    {"timestamp": 0},
    {"message_id": b"\xff\xfe"},
    {"message_id": "a\0b", "correlation_id": b"\x80", "content_type": "\0"},
    {"headers": {b"\xff": 1}},
    {"headers": {"a\0": "\0", "bytes": b"\xff", "nested": {b"\xfe": [1]}}},
]


async def test_a_publishers_retry_changes_nothing(starfeed, warehouse):
    await consuming(starfeed)
    for message_id, city in ["1A", "2B", "1A", "3C", "2B", "4D"]:
        move(starfeed, city, message_id=message_id)
    await assert_history(warehouse.url, "ABCD")
    assert await warehouse.value("SELECT sum(repeats) FROM etl.batch") == 2


@pytest.mark.parametrize("batches", [["ABAAC"], "ABAAC"], ids=["together", "apart"])
async def test_a_reused_id_with_another_body_is_a_change(warehouse, batches):
    for batch in batches:
        await warehouse.load(*(customer(city=city) for city in batch), message_id="1")
    await assert_history(warehouse.url, "ABAC")
    assert await warehouse.value("SELECT sum(repeats) FROM etl.batch") == 1


async def test_an_id_counts_on_its_own_queue_for_seven_days(warehouse):
    async def repeats_after(age):
        await warehouse.connection.execute(
            f"UPDATE etl.message_id SET committed_at = now() - interval '{age}'"
        )
        return (await warehouse.load(customer(city="A"), message_id="1")).repeats

    await warehouse.load(customer(city="A"), message_id="1")
    assert (await warehouse.load(("product", customer(city="A")[1]), message_id="1")).repeats == 0
    assert [await repeats_after(age) for age in ("167 hours", "169 hours")] == [1, 0]


async def test_the_worker_prunes_old_ids(starfeed, warehouse):
    await warehouse.load(customer(city="A"), message_id="recent")
    await warehouse.connection.execute(
        """INSERT INTO etl.message_id (id, body, committed_at)
           SELECT int8send(n), '', now() - interval '8 days' FROM generate_series(1, 25000) AS n"""
    )
    await consuming(starfeed)
    await eventually(lambda: warehouse.value("SELECT count(*) = 1 FROM etl.message_id"))
    assert (await warehouse.load(customer(city="A"), message_id="recent")).repeats == 1


async def test_pruning_keeps_the_end_of_each_tail(warehouse):
    control = warehouse.connection, warehouse.star
    await warehouse.load(product())
    await warehouse.connection.executemany(
        """INSERT INTO etl.delivery (queue, batch_id, fingerprints) VALUES ('customer', $1, $2)""",
        [(number, bytes([number]) * (CHECKPOINT_BYTES // 4)) for number in range(10, 20)],
    )
    before = await read_checkpoint(*control, "customer")
    await prune(*control, "customer")
    assert await read_checkpoint(*control, "customer") == before[-CHECKPOINT_BYTES:]
    assert (await read_position(*control, "customer")).batch_id == 19
    assert len(await read_checkpoint(*control, "product")) == FINGERPRINT_BYTES


async def test_a_history_that_repeats_itself_across_a_restart_is_kept(starfeed, warehouse):
    declare(starfeed, quorum())
    for _ in range(2):
        move(starfeed, "AB")
        starfeed("run", "--drain", *ONLY_CUSTOMERS)
    await assert_history(warehouse.url, "ABAB")


@pytest.mark.parametrize(
    ("kind", "end"), [("quorum", "terminate"), ("quorum", "kill"), ("classic", "kill")]
)
async def test_a_snapshot_that_repeats_an_older_one_survives_a_restart(
    starfeed, warehouse, kind, end
):
    def price_list(price):
        return [product(f"P{number}", listprice=price) for number in range(7000)]

    declare(starfeed, {"x-queue-type": kind}, "product")
    await warehouse.load(*price_list(10))
    await warehouse.load(*price_list(8))
    starfeed.publish(*price_list(10))
    worker = starfeed.start("--queue", "product", "--batch-size", 20)
    await eventually(lambda: len(worker.events("committed")) > 5)
    getattr(worker.process, end)()
    worker.process.wait(30)
    starfeed("run", "--drain", "--queue", "product")
    assert await warehouse.rows(
        """SELECT prices, count(*) FROM (
               SELECT array_agg(list_price ORDER BY valid_from) AS prices
               FROM dw.dim_product GROUP BY product_code) AS members GROUP BY 1"""
    ) == [([10, 8, 10], 7000)]


@pytest.mark.parametrize("kind", ["classic", "quorum"])
async def test_after_a_clean_stop_nothing_passes_for_a_redelivery(starfeed, warehouse, kind):
    declare(starfeed, {"x-queue-type": kind})
    move(starfeed, "AB" * 500 + "C")
    worker = starfeed.start(*ONLY_CUSTOMERS, "--batch-size", 2)
    await eventually(lambda: len(worker.events("committed")) > 5)
    worker.process.terminate()
    assert worker.process.wait(30) == 0
    starfeed("run", "--drain", *ONLY_CUSTOMERS)
    await assert_history(warehouse.url, "AB" * 500 + "C")


async def test_a_broker_that_forgot_more_than_a_window_of_acknowledgements(starfeed, warehouse):
    names = cities(4600)
    await warehouse.load(*(customer(city=city) for city in names[:4500]))
    declare(starfeed, {"x-queue-type": "classic"})
    move(starfeed, names)
    with starfeed.channel() as channel:
        deliveries = channel.consume("customer")
        for _ in names:
            next(deliveries)
    starfeed("run", "--drain", *ONLY_CUSTOMERS)
    await assert_history(warehouse.url, names)


@pytest.mark.parametrize("kind", ["classic", "quorum"])
async def test_undecodable_properties_block_nothing(starfeed, warehouse, kind):
    declare(starfeed, {"x-queue-type": kind})
    sent = [("customer", properties) for properties in ODD_PROPERTIES]
    sent += [(b"\xff\xfe", {}), ("a\0b", {})]
    names = cities(len(sent))
    with starfeed.channel() as channel:
        channel.confirm_delivery()
        channel.queue_bind("customer", "amq.fanout")
        for city, (key, properties) in zip(names, sent, strict=True):
            for body in (customer(city=city)[1], f"<broken {city}"):
                channel.basic_publish("amq.fanout", key, body, pika.BasicProperties(**properties))
    starfeed("run", "--drain", *ONLY_CUSTOMERS)
    assert [city for city, *_ in await warehouse.versions()] == names
    assert await warehouse.value("SELECT count(*) FROM etl.reject") == len(sent)
    assert starfeed.waiting("customer") == 0
