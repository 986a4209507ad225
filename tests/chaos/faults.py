"""How each fault is brought about."""

import time
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from typing import NamedTuple

import asyncpg

from starfeed.sandbox.blocking import run_blocking
from tests.chaos.waiting import wait_for
from tests.support.queues import QUEUES
from tests.support.relay import BASIC_ACK, COMMIT


class Strike(NamedTuple):
    time: datetime
    confirmed: int  # messages that the broker had taken by then


class Faults:
    def __init__(self, setup, workers, publisher, snapshots, mendings):
        self._setup, self._workers, self._mendings = setup, workers, mendings
        self._publisher, self._snapshots = publisher, snapshots

    def inflict(self, fault):
        """Waits for one queue only, so the others may still be recovering from the last fault."""
        kind, publisher = fault.kind, self._publisher
        worker = self._workers.next_to_commit(fault.queue)
        hits_broker = kind.target in ("rabbitmq", "node")
        with publisher.paused() if hits_broker else nullcontext():
            if fault.in_snapshot:
                publisher.send(next(self._snapshots))
            with self._aimed(kind) as caught:
                publisher.send_more(fault.burst)
                if hits_broker:
                    publisher.disconnect()
                if kind.moment:
                    worker = wait_for(caught, f"the moment {kind.moment}")
                else:
                    time.sleep(fault.delay)
                strike = Strike(datetime.now(UTC), len(publisher.confirmed))
                self._hit(fault, worker)
        return strike

    @contextmanager
    def _aimed(self, kind):
        """Gives a function for the worker that has reached the moment, and is held there."""
        relays = []
        if kind.moment:
            when, what = kind.moment.split()
            routes = self._setup.routes
            relays = [each.to_database if what == "commit" else each.to_broker for each in routes]
            if kind.target == "postgres":
                # A crash then forgets the batch ids that were issued, and issues them again.
                run_blocking(_checkpoint(self._setup.database_url))
            for relay in relays:
                relay.go_silent(**{when: COMMIT if what == "commit" else BASIC_ACK})

        def caught():
            held = [n for n, relay in enumerate(relays) if relay.is_silent()]
            if held:
                for relay in relays:
                    relay.disarm()
            return held and self._workers.running[held[0]]

        yield caught
        for relay in relays:
            relay.cut()

    def _hit(self, fault, worker):
        setup, (target, action, moment) = self._setup, fault.kind
        if target == "worker" and action.endswith("freeze"):
            self._workers.freeze(worker, fault.seconds)
        elif target == "worker":
            getattr(self._workers, action)(worker)
        elif target == "mending":
            getattr(self._mendings, action)()
        elif target == "node":
            with _away(setup.nodes[fault.node], fault):
                if action != "freeze":
                    self._go_on_without(fault.node)
        elif target != "connection":
            server = {"rabbitmq": setup.nodes[0], "postgres": setup.postgres}.get(target)
            with _away(server or setup.pooler, fault):
                pass
            if target == "postgres" and moment:
                # Before the held worker hears of it, another batch takes the id that it had.
                self._workers.next_to_commit(*QUEUES)

    def _go_on_without(self, node):
        self._publisher.url = self._setup.amqp_urls[node - 1]
        for queue in QUEUES:
            self._workers.next_to_commit(queue, meanwhile=lambda: self._publisher.send_more(10))


@contextmanager
def _away(server, fault):
    try:
        if fault.kind.action.endswith("freeze"):
            server.freeze()
            time.sleep(fault.seconds)
        else:
            getattr(server, fault.kind.action)()
        yield
    finally:
        server.thaw()
        server.start()


async def _checkpoint(url):
    connection = await asyncpg.connect(url)
    await connection.execute("CHECKPOINT")
    await connection.close()
