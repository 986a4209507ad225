"""What it costs to keep messages.

Whole runs vary by more than that. So each batch goes through the worker's own loader into two
warehouses in turn, and a slow second falls on both alike. The broker's share of a worker's time is
left out, which only makes the cost look larger.
"""

import time
from collections import Counter
from contextlib import AsyncExitStack
from functools import partial
from uuid import uuid4

from pamqp.commands import Basic
from pamqp.frame import marshal
from pamqp.header import ContentHeader

from benchmarks.bench import Bench
from starfeed.broker.delivery import Delivery, digest, ticks
from starfeed.model.load import builtin_text, parse_model
from starfeed.operations.migrate import migrate
from starfeed.postgres.connection import connected
from starfeed.processes import complete
from starfeed.sandbox.fresh import fresh_database
from starfeed.sandbox.traffic import generate
from starfeed.settings import Settings
from starfeed.worker.intake import QueueLoader

_MODELS = {
    "kept": builtin_text(),
    "not kept": builtin_text().replace("[warehouse]", "[warehouse]\nkeep_messages = 0"),
}
_BATCH = 2000


def run(bench: Bench) -> None:
    cases = {"plain": False, "with ids": True}
    bench.measure({name: partial(_measure, bench, ids) for name, ids in cases.items()})
    for name in cases:
        bench.compare(f"{name}: kept", f"{name}: not kept", at_least=0.95)


def _measure(bench: Bench, with_ids: bool) -> dict[str, float]:
    return complete(_rates(bench, with_ids))


async def _rates(bench: Bench, with_ids: bool) -> dict[str, float]:
    seconds: Counter[str] = Counter()
    async with AsyncExitStack() as stack:
        warehouses = []
        for name, text in _MODELS.items():
            url = stack.enter_context(fresh_database(bench.servers.postgres.url))
            connection, star = await stack.enter_async_context(connected(url)), parse_model(text)
            await migrate(connection, star)
            loaders = {queue: QueueLoader(star, queue, Settings()) for queue in star.queues}
            for loader in loaders.values():
                await loader.set_clock(connection)
            warehouses.append((name, connection, loaders))
        messages = list(generate(bench.size, bench.seed))
        for start in range(0, len(messages), 2 * _BATCH):
            some = messages[start : start + 2 * _BATCH]
            warehouses.reverse()  # They take turns at going first.
            for queue in dict.fromkeys(queue for queue, _ in some):
                for name, connection, loaders in warehouses:
                    batch = [_delivery(*each, with_ids) for each in some if each[0] == queue]
                    began = time.perf_counter()
                    await loaders[queue].commit(connection, loaders[queue].read(batch))
                    seconds[name] += time.perf_counter() - began
    return {name: bench.size / spent for name, spent in seconds.items()}


def _delivery(queue: str, body: bytes, with_id: bool) -> Delivery:
    properties = Basic.Properties(delivery_mode=2, message_id=str(uuid4()) if with_id else None)
    frame = marshal(ContentHeader(0, len(body), properties), 1)
    return Delivery(0, False, queue, properties, body, digest(body), ticks(), frame)
