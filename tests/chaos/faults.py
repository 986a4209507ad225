"""Which faults a run has, and how each is brought about."""

import time
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import NamedTuple

from tests.support.queues import QUEUES

# Longer than any peer waits for a silent one.
LONG_FREEZE_SECONDS = 24
# Out of 100. RabbitMQ's restarts and the long freezes take most of the time.
SHARES = {
    "worker": {"kill": 34, "stop": 12, "freeze": 14, "long freeze": 1},
    "postgres": {"kill": 7, "stop": 6, "freeze": 9, "long freeze": 1},
    "rabbitmq": {"kill": 4, "stop": 3, "freeze": 8, "long freeze": 1},
}


class Fault(NamedTuple):
    target: str
    action: str
    queue: str  # a worker's fault hits the one that consumes this
    burst: int  # messages published just before
    delay: float  # after the burst, so that faults fall on every step of a batch
    seconds: float  # of a freeze


class Strike(NamedTuple):
    time: datetime
    confirmed: int  # messages that the broker had taken by then


def plan(rng, count):
    """Nine faults have each kind but the long freezes; 60 have all."""
    turns = sorted(
        ((turn + 0.5 * (action == "long freeze")) / share, target, action)
        for target, shares in SHARES.items()
        for action, share in shares.items()
        for turn in range(count)
    )
    faults = [
        Fault(
            target,
            action,
            queue=rng.choice(QUEUES),
            burst=rng.choice([100, 300, 1000]),
            delay=rng.uniform(0, 0.05),
            seconds=LONG_FREEZE_SECONDS if action == "long freeze" else rng.uniform(0.1, 1),
        )
        for _, target, action in turns[:count]
    ]
    rng.shuffle(faults)
    return faults


def inflict(fault, servers, workers, publisher):
    """Waits for one queue only, so the others may still be recovering from the last fault."""
    worker = workers.next_to_commit(fault.queue)
    with publisher.paused() if fault.target == "rabbitmq" else nullcontext():
        publisher.send(fault.burst)
        if fault.target == "rabbitmq":
            publisher.disconnect()
        time.sleep(fault.delay)
        strike = Strike(datetime.now(UTC), len(publisher.confirmed))
        if fault.target != "worker":
            _hit_server(getattr(servers, fault.target), fault)
        elif fault.action.endswith("freeze"):
            workers.freeze(worker, fault.seconds)
        else:
            getattr(workers, fault.action)(worker)
    return strike


def _hit_server(server, fault):
    try:
        if fault.action.endswith("freeze"):
            server.freeze()
            time.sleep(fault.seconds)
        else:
            getattr(server, fault.action)()
    finally:
        server.thaw()
    server.start()
