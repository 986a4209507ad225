"""A shop sends each order to its own queue and to ours."""

from starfeed.model.load import builtin_text
from tests.support.harness import order


async def test_a_bound_queue_gets_its_copy_and_leaves_the_shops_alone(starfeed, database):
    starfeed.use_model(
        builtin_text() + '\n[queues.order]\nexchange = "shop"\nrouting_key = "order.*"\n'
    )
    with starfeed.channel() as channel:
        channel.exchange_declare("shop", "topic", durable=True)
        channel.queue_declare("packing", durable=True)
        channel.queue_bind("packing", "shop", "#")
        starfeed("migrate")
        channel.confirm_delivery()
        for id, key in enumerate(["order.placed", "basket.saved", "order.amended"]):
            channel.basic_publish("shop", key, order(id, 1)[1].encode())
    starfeed("run", "--drain")
    loaded = await database.rows("SELECT order_id FROM dw.fact_order_line ORDER BY 1")
    assert loaded == [("0",), ("2",)]
    assert (starfeed.waiting("order"), starfeed.waiting("packing")) == (0, 3)
