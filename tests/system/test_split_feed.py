"""The manual's recipe for one ordered feed over several queues."""

import re
import textwrap

from starfeed.model.load import builtin_text
from tests.support.checkout import ROOT
from tests.support.harness import customer, eventually

MANUAL = (ROOT / "docs/operations.md").read_text()
RECIPE = re.search(r"### One feed over several queues.*?```toml\n(.*?)```", MANUAL, re.DOTALL)[1]
MEMBERS, MOVES = range(1, 41), "ABACABD"


async def test_each_member_keeps_its_order_on_a_consistent_hash_exchange(starfeed, warehouse):
    starfeed.use_model(builtin_text() + textwrap.dedent(RECIPE))
    with starfeed.channel() as channel:
        channel.exchange_declare("customers", "x-consistent-hash", durable=True)
    starfeed("migrate")
    workers = [starfeed.start("--queue", q, "--batch-size", 9) for q in ("customer", "customer_2")]
    await eventually(lambda: all(worker.events("consuming") for worker in workers))
    with starfeed.channel() as channel:
        for city in MOVES:
            for member in MEMBERS:
                channel.basic_publish("customers", str(member), customer(id=member, city=city)[1])

    def committed():
        return [worker.committed() for worker in workers]

    await eventually(lambda: sum(committed()) == len(MOVES) * len(MEMBERS))
    assert all(committed())
    assert await warehouse.rows(
        """SELECT customer_id, string_agg(city, '' ORDER BY valid_from) FROM dw.dim_customer
           WHERE customer_key <> 0 GROUP BY 1 ORDER BY 1"""
    ) == [(member, MOVES) for member in MEMBERS]
    starfeed("verify")
