"""Which faults a run has."""

from typing import NamedTuple

from tests.support.queues import QUEUES

# Longer than any peer waits for a silent one.
LONG_FREEZE_SECONDS = 24


class Kind(NamedTuple):
    target: str
    action: str
    moment: str = ""  # such as "before commit". Without one, it falls anywhere in a batch.

    def __str__(self):
        return " ".join(self).strip()


class Fault(NamedTuple):
    kind: Kind
    queue: str  # a worker's fault hits the one that consumes this
    node: int  # and a node's, this one
    burst: int  # messages published just before
    in_snapshot: bool  # whether a whole product list is being loaded
    delay: float  # after the burst, so that faults fall on every step of a batch
    seconds: float  # of a freeze


# Shares of the faults. RabbitMQ's restarts and the long freezes take most of the time.
LONE_BROKER = {
    Kind("worker", "kill"): 14,
    Kind("worker", "stop"): 10,
    Kind("worker", "freeze"): 6,
    Kind("worker", "long freeze"): 1,
    Kind("postgres", "kill"): 3,
    Kind("postgres", "stop"): 3,
    Kind("postgres", "freeze"): 3,
    Kind("postgres", "long freeze"): 1,
    Kind("rabbitmq", "kill"): 2,
    Kind("rabbitmq", "stop"): 1,
    Kind("rabbitmq", "freeze"): 3,
    Kind("rabbitmq", "long freeze"): 1,
    Kind("connection", "cut", "before commit"): 3,
    Kind("connection", "cut", "after commit"): 4,
    Kind("connection", "cut", "before ack"): 4,
    Kind("worker", "kill", "before commit"): 3,
    Kind("worker", "kill", "after commit"): 4,
    Kind("worker", "kill", "before ack"): 3,
    Kind("worker", "kill", "after ack"): 3,
    Kind("postgres", "kill", "before commit"): 4,
    Kind("postgres", "kill", "after commit"): 2,
    Kind("rabbitmq", "kill", "before ack"): 1,
    Kind("rabbitmq", "kill", "after ack"): 1,
    Kind("mending", "load"): 2,
    Kind("mending", "reprocess"): 2,
    Kind("mending", "retract"): 2,
    Kind("mending", "undo"): 2,
    Kind("mending", "erase"): 2,
}
CLUSTER = {
    Kind("node", "kill"): 5,
    Kind("node", "stop"): 2,
    Kind("node", "freeze"): 3,
    Kind("node", "long freeze"): 1,
    Kind("pooler", "kill"): 2,
    Kind("worker", "kill"): 5,
    Kind("worker", "stop"): 4,
    Kind("connection", "cut", "after commit"): 2,
    Kind("worker", "kill", "after commit"): 2,
    Kind("postgres", "kill", "before commit"): 2,
    Kind("mending", "load"): 1,
    Kind("mending", "reprocess"): 1,
    Kind("mending", "retract"): 1,
    Kind("mending", "erase"): 1,
}


def plan(rng, shares):
    kinds = [kind for kind, share in shares.items() for _ in range(share)]
    rng.shuffle(kinds)
    return [
        Fault(
            kind,
            queue="product" if (in_snapshot := number % 4 == 1) else rng.choice(QUEUES),
            node=rng.randrange(3),
            burst=rng.choice([100, 300, 1000]),
            in_snapshot=in_snapshot,
            delay=rng.uniform(0, 0.05),
            seconds=LONG_FREEZE_SECONDS if kind.action == "long freeze" else rng.uniform(0.1, 1),
        )
        for number, kind in enumerate(kinds)
    ]
