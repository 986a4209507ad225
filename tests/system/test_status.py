"""`status`, `console` and `demo --keep`, as commands."""

import json
import re
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from urllib.parse import urlsplit

from starfeed.model.load import builtin_text
from starfeed.postgres.connection import connected
from starfeed.sandbox.process import is_listening
from tests.support.harness import (
    Commands,
    customer,
    eventually,
    hour,
    order,
    product,
    until_blocked,
)
from tests.support.ports import closed_port
from tests.support.queues import QUEUES, declare
from tests.support.site import console_on


@contextmanager
def running(commands, *arguments):
    command = [sys.executable, "-m", "starfeed", *arguments]
    with subprocess.Popen(
        command, env=commands.environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def printed_url(process, label):
    line = next(line for line in process.stdout if label in line)
    return re.search(r"\w+://[^\s']+", line)[0]


def fetch(url):
    with urllib.request.urlopen(url, timeout=30) as response:
        return response.read().decode()


async def test_status_with_the_broker_and_without(starfeed, warehouse):
    await warehouse.load(customer(at=1, shoesize=9), order(1, 2, customer=5), ("order", "<bad"))
    with starfeed.channel() as channel:
        channel.queue_declare("customer", durable=True)
    starfeed.publish(customer(2), customer(3))

    found = starfeed.json("status")
    assert [
        (
            q["queue"],
            q["declared"],
            q["waiting"],
            q["consumers"],
            q["rejects"],
            not q["last_commit"],
        )
        for q in found["queues"]
    ] == [
        ("customer", True, 2, 0, 0, False),
        ("product", False, None, None, 0, True),
        ("order", False, None, None, 1, False),
    ]
    assert found["batches"][0]["changed"]["fact_order_line"] == {"inserted": 1}
    assert found["inferred"] == {"dim_customer": 1, "dim_product": 1}
    assert "shoesize" in json.dumps(found["unread"])

    with closed_port() as port:
        for url, cause in ((f"amqp://u:hush@127.0.0.1:{port}", "unavailable"), ("", "not set")):
            starfeed.set(amqp_url=url)
            text = starfeed("status").stdout
            assert all(word in text for word in (cause, "of 1 open", "dim_customer", "shoesize"))
            assert "hush" not in text


async def test_a_stalled_queue_shows_as_stalled_and_as_not_caught_up(starfeed, warehouse):
    async def caught_up(queue):
        sql = "SELECT caught_up_at FROM dw.freshness WHERE queue = $1"
        return await warehouse.value(sql, queue) or hour(0)

    declare(starfeed, {"x-queue-type": "stream"}, "order")
    starfeed.use_model(builtin_text() + '[queues.product]\nordering = "event_time"')
    starfeed("migrate")
    worker = starfeed.start()
    await eventually(worker.is_ready)
    async with connected(warehouse.url) as blocker:
        await blocker.execute("BEGIN; LOCK dw.dim_customer")
        starfeed.publish(*(customer(n) for n in range(1100)))
        await until_blocked(warehouse.url)  # The others stall only behind that batch.
        starfeed.publish(product(at=1), order(1, 1))
        published = await warehouse.value("SELECT now()")
        counted = "SELECT count(*) = 3 FROM etl.stall"
        await eventually(lambda: warehouse.value(counted))
        warning = "with 1,100 messages in hand: its worker is waiting for a lock that pid "
        assert f"{warning}{blocker.get_server_pid()} holds" in starfeed("status").stdout
        with console_on(warehouse.url) as site:
            assert "stalled, 1,100 in hand" in site.page("/").text_content()
        metrics = worker.get("/metrics")[1]
        assert 'starfeed_messages_in_hand{queue="customer"} 1100' in metrics
        assert float(re.search(r'stalled_seconds{queue="customer"} (.*)', metrics)[1]) >= 5
        for queue in QUEUES:
            assert await caught_up(queue) < published

    async def have_caught_up():
        return min([await caught_up(queue) for queue in QUEUES]) > published

    await eventually(have_caught_up)
    assert await warehouse.value("SELECT count(*) FROM dw.dim_customer") == 1100
    assert [each["stalled"] for each in starfeed.json("status")["queues"]] == [None] * 3


def test_the_console_serves_until_stopped_and_never_on_the_metrics_port(starfeed, warehouse):
    with running(starfeed, "console", "--address", "127.0.0.1:0") as process:
        url = printed_url(process, "console")
        assert "not declared" in fetch(url)
        taken = starfeed("console", "--address", urlsplit(url).netloc, code=2)
        assert "change --address" in taken.stderr
        starfeed.set(metrics_address=urlsplit(url).netloc)
        refusal = starfeed("console", "--address", urlsplit(url).netloc, code=2)
        assert "is for metrics" in refusal.stderr
    assert process.returncode == 0


async def test_demo_keep_runs_until_interrupted_and_leaves_nothing(tmp_path):
    with running(Commands(tmp_path), "demo", "--keep") as process:
        labels = ("Console", "Metrics", "DATABASE_URL", "AMQP_URL")
        console, metrics, *_ = urls = [printed_url(process, label) for label in labels]
        await eventually(lambda: "about " in fetch(f"{console}/rejects"))
        assert "Imaginary" in fetch(f"{console}/member?dimension=product&key=P-001")
        assert "starfeed_messages_total" in fetch(metrics)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert "Traceback" not in process.stderr.read()
    assert not [url for url in urls if is_listening(urlsplit(url).port)]
