"""One run: faults under traffic, a drain, and the checks."""

import asyncio
import time
from collections import Counter
from contextlib import ExitStack, closing
from random import Random
from typing import NamedTuple

from starfeed.postgres.connection import connected
from starfeed.sandbox.fresh import fresh_database, fresh_vhost
from tests.chaos.checks import check, in_flight
from tests.chaos.faults import inflict, plan
from tests.chaos.publisher import Publisher
from tests.chaos.traffic import posts
from tests.chaos.workers import Workers
from tests.support.harness import Commands
from tests.support.queues import QUEUES


class Figures(NamedTuple):
    faults: Counter
    in_flight: int
    messages: Counter
    repeats: int  # publishers' retries, and redeliveries of what was committed
    seconds: float


def run(servers, folder, count, seed):
    """Raises AssertionError if a promise is broken. The workers' logs go to `folder`.

    The seed fixes the faults and the stream of messages; the clock decides where they meet.
    """
    started, faults, rabbitmq = time.monotonic(), plan(Random(seed), count), servers.rabbitmq
    with ExitStack() as stack:
        database = stack.enter_context(fresh_database(servers.postgres.url))
        amqp = stack.enter_context(fresh_vhost(rabbitmq.url, rabbitmq.management_url))
        starfeed = Commands(folder, database_url=database, amqp_url=amqp)
        stack.enter_context(closing(starfeed))
        starfeed("migrate")
        # RabbitMQ 4.2 can lose a quorum queue that was declared just before a crash.
        rabbitmq.stop()
        workers = Workers(starfeed)
        rabbitmq.start()

        strikes = []
        with Publisher(amqp, posts(Random(seed))).flowing() as publisher:
            for number, fault in enumerate(faults, 1):
                strikes.append(strike := inflict(fault, servers, workers, publisher))
                print(f"{strike.time:%T.%f} {number}/{count} {_name(fault)}", flush=True)
            for queue in QUEUES:
                workers.next_to_commit(queue)
        workers.stop_all()
        starfeed("run", "--drain")
        assert not any(map(starfeed.waiting, QUEUES)), "the drain left messages behind"

        hits, repeats = asyncio.run(_examine(database, publisher.confirmed, strikes))
        starfeed("verify")
    assert hits > count / 2, f"only {hits} of {count} faults fell on messages in flight"
    messages = Counter(post.kind for post in publisher.confirmed)
    return Figures(Counter(map(_name, faults)), hits, messages, repeats, time.monotonic() - started)


def _name(fault):
    return f"{fault.target} {fault.action}"


async def _examine(url, confirmed, strikes):
    async with connected(url) as connection:
        await check(connection, confirmed)
        repeats = await connection.fetchval("SELECT sum(repeats)::bigint FROM etl.batch")
        return await in_flight(connection, confirmed, strikes), repeats
