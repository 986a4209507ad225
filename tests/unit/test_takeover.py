"""The rule for taking over an ordered queue, on the broker's answers of one a second."""

import pytest

from starfeed.broker.addresses import addresses, may_be_cluster
from starfeed.broker.queues import Depth
from starfeed.control.consumers import Own
from starfeed.errors import ConfigError
from starfeed.worker.takeover import Takeover

NONE, ALIVE, DEAD = Own(0, True), Own(1, False), Own(1, True)


def outcome(own, answers):
    """`answers` are ready/consumers, or ? for one that came too late to be believed."""
    takeover = Takeover("customer")
    for second, answer in enumerate(answers.split()):
        depth = None if answer == "?" else Depth(*map(int, answer.split("/")))
        try:
            if takeover.is_free(depth, own, second):
                return f"takes over at {second}"
        except ConfigError:
            return f"stops at {second}"
    return "waits"


@pytest.mark.parametrize(
    ("own", "answers", "expected"),
    [
        (ALIVE, "5/1 5/1 9/0", "takes over at 2"),
        (NONE, "? ? 0/0", "takes over at 2"),
        (ALIVE, "0/0 0/0 0/0 0/0", "takes over at 3"),
        (ALIVE, "0/0 0/0 ? 0/0 0/0 5/1", "waits"),
        (ALIVE, "5/1 " * 200, "waits"),
        (DEAD, "0/1 5/1 5/1 7/1", "takes over at 3"),
        (DEAD, "9/1 7/1 7/1 3/1 0/1 0/1 0/1", "waits"),
        (NONE, "0/1 " * 9, "stops at 5"),
        (DEAD, "5/2 " * 9, "stops at 5"),
        (NONE, "0/1 0/1 0/1 0/1 5/0", "takes over at 4"),
    ],
)
def test_the_rule(own, answers, expected):
    assert outcome(own, answers) == expected


@pytest.mark.parametrize(
    ("hosts", "wanted"),
    [
        ("localhost", False),
        ("127.0.0.1:5672", False),
        ("[::1]", False),
        ("127.0.0.1:5672,127.0.0.1:5673", True),
        ("rabbitmq.shop.svc", True),
        ("127.example", True),
    ],
)
def test_only_one_address_on_this_machine_is_taken_for_a_lone_broker(hosts, wanted):
    assert may_be_cluster(addresses(f"amqp://u:p@{hosts}/")) == wanted
