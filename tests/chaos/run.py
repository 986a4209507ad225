"""One run: faults under traffic, a drain, and the checks."""

import asyncio
import time
from collections import Counter
from contextlib import closing
from random import Random
from typing import NamedTuple

from starfeed.model.load import builtin_text
from starfeed.postgres.connection import connected
from tests.chaos.checks import check, in_flight
from tests.chaos.faults import Faults
from tests.chaos.mending import WRONG_MODEL, Mendings, past
from tests.chaos.plan import plan
from tests.chaos.polling import polling
from tests.chaos.publisher import Publisher
from tests.chaos.snapshots import snapshots
from tests.chaos.traffic import posts
from tests.chaos.workers import Workers
from tests.support.harness import Commands
from tests.support.queues import QUEUES, declare


class Figures(NamedTuple):
    faults: Counter
    in_flight: int
    messages: Counter
    repeats: int  # publishers' retries, and redeliveries of what was committed
    doubted: int  # versions of the short snapshots that were taken for redeliveries
    cut_short: Counter  # mending commands that were killed before their end
    seconds: float


def run(setup, folder, shares, seed):
    """Raises AssertionError if a promise is broken. The workers' logs go to `folder`.

    The seed fixes the faults and the stream of messages; the clock decides where they meet.
    """
    started, faults = time.monotonic(), plan(Random(seed), shares)
    starfeed = Commands(folder, database_url=setup.database_url, amqp_url=setup.amqp_urls[0])
    with closing(starfeed):
        for queue in setup.streams:
            declare(starfeed, {"x-queue-type": "stream"}, queue)
        publisher = Publisher(setup.amqp_urls[0], posts(Random(seed)))
        starfeed.use_model(WRONG_MODEL)
        starfeed("migrate", "--amqp-url", setup.routes[0].amqp_url)
        publisher.send(past())
        publisher.disconnect()
        starfeed("run", "--drain", "--queue", "customer")
        starfeed.use_model(builtin_text())
        starfeed("migrate")
        # RabbitMQ 4.2 can lose a quorum queue that was declared just before a crash.
        setup.nodes[0].stop()
        workers = Workers(starfeed, setup.routes)
        setup.nodes[0].start()

        strikes = []
        mendings = Mendings(starfeed, setup.database_url, publisher)
        with polling(setup.database_url) as reader, publisher.flowing():
            inflict = Faults(setup, workers, publisher, snapshots(Random(seed)), mendings).inflict
            for number, fault in enumerate(faults, 1):
                strikes.append(strike := inflict(fault))
                print(f"{strike.time:%T.%f} {number}/{len(faults)} {fault.kind}", flush=True)
            for queue in QUEUES:
                workers.next_to_commit(queue)
        workers.stop_all()
        starfeed("run", "--drain")
        left = [queue for queue in QUEUES if queue not in setup.streams and starfeed.waiting(queue)]
        assert not left, f"the drain left messages in {left}"

        counted = [
            post._replace(event=None) if post.body in mendings.retracted else post
            for post in (*publisher.confirmed, *mendings.loaded)
        ]
        hits, repeats, doubted = asyncio.run(_examine(setup, counted, strikes, reader))
        starfeed("verify")
    assert hits > len(faults) / 2, f"only {hits} of {len(faults)} faults fell on messages in flight"
    kinds = Counter(str(fault.kind) for fault in faults)
    messages = Counter(post.kind for post in publisher.confirmed)
    seconds = time.monotonic() - started
    return Figures(kinds, hits, messages, repeats, doubted, +mendings.cut_short, seconds)


async def _examine(setup, confirmed, strikes, reader):
    assert reader.removals, "the reader saw no row go"
    async with connected(setup.database_url) as connection:
        await reader.assert_exact(connection)
        doubted = await check(connection, confirmed)
        assert not (doubted and "product" in setup.streams), "a stream's offsets leave no doubt"
        repeats = await connection.fetchval("SELECT sum(repeats)::bigint FROM etl.batch")
        return await in_flight(connection, confirmed, strikes), repeats, doubted
