"""`publish` delivers every message whole and in order, or says which queue refused one."""

import pytest

from starfeed.broker import client as broker
from starfeed.broker.publisher import publish
from starfeed.errors import OutageError, StarfeedError
from tests.support.queues import declare
from tests.support.relay import Relay


async def send(url, messages):
    async with broker.connected(url) as client:
        return await publish(client, messages, lambda _: {}, None, print)


async def test_bodies_of_any_size_arrive_in_order(starfeed, amqp_url):
    queues = {"quick": "classic", "slow": "quorum"}  # so that confirms come out of order
    for queue, kind in queues.items():
        declare(starfeed, {"x-queue-type": kind}, queue)
    bodies = [b"", bytes(range(256)) * 20_000, *(b"%d" % number for number in range(3000))]
    assert await send(amqp_url, [(q, body) for body in bodies for q in queues]) == 2 * len(bodies)
    for queue in queues:
        with starfeed.channel() as channel:
            arriving = channel.consume(queue, auto_ack=True, inactivity_timeout=10)
            taken = [next(arriving) for _ in bodies]
        assert [body for *_, body in taken] == bodies
        assert len({properties.message_id for _, properties, _ in taken}) == len(bodies)


@pytest.mark.parametrize(
    ("queue", "body", "cause"),
    [
        ("full", b"secret", "is full or gone"),
        ("gone", b"secret", "is full or gone"),
        ("full", b"secret" * 3_000_000, "larger than"),
    ],
    ids=["full", "gone", "too large"],
)
async def test_a_refusal_names_its_queue_and_cause(starfeed, amqp_url, caplog, queue, body, cause):
    declare(starfeed, {"x-max-length": 1, "x-overflow": "reject-publish"}, "full")
    with pytest.raises(StarfeedError, match=f"refused a message for '{queue}'.*{cause}") as error:
        await send(amqp_url, [(queue, body)] * 3)
    assert "secret" not in str(error.value) + caplog.text


async def test_a_lost_connection_is_no_success(starfeed, amqp_url):
    declare(starfeed, {})

    def messages():
        for number in range(10_000):
            if number == 5000:
                relay.cut_all()
            yield "customer", b"x"

    with Relay(amqp_url) as relay, pytest.raises(OutageError):
        await send(relay.url, messages())
