"""Several hosts, large bodies, the delivery limit, alarms and permissions."""

import asyncio
import shlex
import socket
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import pytest

from starfeed.broker.client import connected
from tests.support.brokers import hand_back, vhost, with_ports
from tests.support.checkout import documented
from tests.support.harness import customer, eventually, until_blocked
from tests.support.moves import ONLY_CUSTOMERS, assert_history, cities, consuming, move
from tests.support.ports import closed_port
from tests.support.queues import QUEUES, declare, quorum
from tests.support.relay import CONNECTION_CLOSE, Relay


@pytest.fixture
def servers(own_servers):
    return own_servers


async def test_a_url_with_several_hosts_fails_over(starfeed, warehouse, amqp_url):
    port = urlsplit(amqp_url).port
    with closed_port() as down, socket.create_server(("127.0.0.1", 0)) as silent:
        with Relay(amqp_url) as relay:
            ports = down, silent.getsockname()[1], urlsplit(relay.url).port, port
            worker = starfeed.start(*ONLY_CUSTOMERS, "--amqp-url", with_ports(amqp_url, *ports))
            await eventually(lambda: worker.events("consuming"), 10)
            move(starfeed, "AB")
            await assert_history(warehouse.url, "AB")
            assert not worker.events("outage")
        relay.cut_all()
        move(starfeed, "C")
        await assert_history(warehouse.url, "ABC")
        assert worker.events("outage")
        wrong = with_ports(amqp_url.replace("@", "secret@"), down, port)
        refusal = starfeed("run", "--drain", "--amqp-url", wrong, code=2).stderr
    assert "refused the login" in refusal
    assert "secret" not in refusal


async def test_a_wait_with_a_full_inbox_costs_no_connection(starfeed, warehouse, amqp_url):
    declare(starfeed, {"x-queue-type": "classic"})
    padding = f"<!--{'x' * 10**6}-->"
    starfeed.publish(*(("customer", customer(city=city)[1] + padding) for city in cities(40)))
    await warehouse.connection.execute("BEGIN; LOCK dw.dim_customer")
    # At this heartbeat, the client takes 6 s without a frame for a dead broker.
    worker = starfeed.start(*ONLY_CUSTOMERS, "--amqp-url", f"{amqp_url}?heartbeat=1")
    await until_blocked(warehouse.url)
    await asyncio.sleep(7.5)
    await warehouse.connection.execute("ROLLBACK")
    await assert_history(warehouse.url, cities(40))
    assert not worker.events("outage")


async def test_bodies_over_the_limit_are_in_memory_one_at_a_time(starfeed, warehouse):
    megabytes = 15
    starfeed.set(max_message_bytes=1000)
    for queue in QUEUES:
        declare(starfeed, {"x-queue-type": "classic"}, queue)
    worker = starfeed.start()
    await eventually(worker.is_ready)
    before = worker.peak_megabytes()
    await warehouse.connection.execute("BEGIN; LOCK etl.reject")
    starfeed.publish(*((queue, b"x" * megabytes * 10**6) for queue in QUEUES * 2))
    await until_blocked(warehouse.url)
    await warehouse.connection.execute("ROLLBACK")
    await eventually(lambda: worker.committed("rejects") == 6)
    stored = await warehouse.rows("SELECT DISTINCT kind, length(body) FROM etl.reject")
    assert stored == [("too_large", megabytes * 10**6)]
    assert worker.peak_megabytes() - before < 4 * megabytes


async def test_an_undecodable_header_hides_no_other(starfeed, warehouse):
    declare(starfeed, quorum())
    headers = {"a": {b"\xfe": 1}, b"\xff": 1, "shop": "York", "z": [1]}
    starfeed.publish(("customer", "<broken"), headers=headers)
    hand_back(starfeed, "customer", 3)
    starfeed("run", "--drain", *ONLY_CUSTOMERS)
    kept = "SELECT key, value FROM etl.reject, jsonb_each_text(properties -> 'headers')"
    assert dict(await warehouse.rows(kept)) == {
        "\\xff": "1",
        "shop": "York",
        "z": "[1]",
        "x-delivery-count": "3",
    }


async def test_the_manuals_remedy_lifts_the_delivery_limit_and_keeps_a_policy(
    starfeed, servers, amqp_url
):
    def control(*arguments):
        return servers.rabbitmq.control(*arguments, "--vhost", vhost(amqp_url))

    control("set_policy", "--priority", "5", "theirs", ".*", '{"max-length": 2}')
    declare(starfeed, {"x-queue-type": "quorum"}, "order")
    commands = documented("queues.md", "The delivery limit").replace("\\\n", "").splitlines()
    shown = [control(*shlex.split(command)[1:]) for command in commands]
    assert "theirs" in shown[0]
    starfeed.publish(*(("order", body) for body in "ABC"))
    assert starfeed.waiting("order") == 2
    hand_back(starfeed, "order", 21)
    await eventually(lambda: starfeed.waiting("order") == 2, 5)


async def test_publish_says_that_an_alarm_holds_it_up(starfeed, servers, tmp_path):
    declare(starfeed, quorum())
    (file := tmp_path / "message").write_text(customer()[1])
    command = [sys.executable, "-m", "starfeed", "publish", "customer", file]
    servers.rabbitmq.control("set_disk_free_limit", "1000000GB")
    try:
        with (log := tmp_path / "log").open("w") as errors:
            publisher = subprocess.Popen(command, env=starfeed.environment, stderr=errors)
        await eventually(lambda: "resource alarm (low on disk)" in log.read_text(), 10)
    finally:
        servers.rabbitmq.control("set_disk_free_limit", "50MB")
    assert publisher.wait(30) == 0
    assert starfeed.waiting("customer") == 1


async def test_a_farewell_without_an_answer_blocks_no_exit(amqp_url):
    """Whether it would depends on the turn of the event loop in which the program ends."""
    exited = []

    async def leave(relay, turns):
        async with connected(relay.url):
            relay.go_silent(before=CONNECTION_CLOSE)
        for _ in range(turns):
            await asyncio.sleep(0)

    def program(turns):
        with Relay(amqp_url) as relay:
            asyncio.run(leave(relay, turns))
            exited.append(relay.is_silent())

    for turns in range(16):
        threading.Thread(target=program, args=[turns], daemon=True).start()
    await eventually(lambda: exited == [True] * 16, 15)


async def test_a_cancelled_consumer_is_not_called_a_deleted_queue(starfeed, warehouse):
    """RabbitMQ 4.3 sends the same frame for a consumer's timeout."""
    worker = await consuming(starfeed)
    with starfeed.channel() as channel:
        channel.queue_delete("customer")
    [outage, *_] = await eventually(lambda: worker.events("outage"))
    assert "cancelled the consumer, which timed out or" in outage["cause"]
