"""The private servers: isolated, able to crash and recover, and gone afterwards."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import aio_pika
import asyncpg
import psutil
import pytest

from starfeed.errors import StarfeedError
from starfeed.sandbox.fresh import fresh_database, fresh_vhost
from starfeed.sandbox.install import install
from starfeed.sandbox.postgres import Postgres
from starfeed.sandbox.process import is_listening

HOLD_SERVERS = """
import time
from starfeed.sandbox.servers import private_servers
with private_servers() as servers:
    print(servers.postgres.folder, servers.rabbitmq.folder, sep="\\n", flush=True)
    time.sleep(120)
"""


async def fetch(url, query):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(query)
    finally:
        await connection.close()


def processes_in(folders):
    """The processes whose working folder or environment names one of these."""
    return [
        process
        for process in psutil.process_iter(["cwd", "environ"])
        if any(str(folder) in str(process.info) for folder in folders)
    ]


def listening_addresses(processes):
    pids = {process.pid for process in processes}
    sockets = psutil.net_connections("tcp")
    return [each.laddr for each in sockets if each.status == "LISTEN" and each.pid in pids]


async def test_a_fresh_database_is_dropped_even_with_a_client_left_in_it(servers, database_url):
    await fetch(database_url, "CREATE TABLE elsewhere ()")
    with fresh_database(servers.postgres.url) as url:
        straggler = await asyncpg.connect(url)
        assert await straggler.fetchval("SELECT to_regclass('elsewhere')") is None
    straggler.terminate()
    with pytest.raises(asyncpg.InvalidCatalogNameError):
        await asyncpg.connect(url)


async def test_a_fresh_vhost_shares_no_queues_and_is_dropped(servers, amqp_url):
    async with await aio_pika.connect(amqp_url) as connection:
        await (await connection.channel()).declare_queue("elsewhere", durable=True)
    with fresh_vhost(servers.rabbitmq.url, servers.rabbitmq.management_url) as url:
        async with await aio_pika.connect(url) as connection:
            with pytest.raises(aio_pika.exceptions.ChannelNotFoundEntity):
                await (await connection.channel()).get_queue("elsewhere")
    with pytest.raises(aio_pika.exceptions.AMQPError):
        await aio_pika.connect(url)


async def test_postgres_is_durable_and_wants_its_password(own_servers):
    postgres = own_servers.postgres
    assert await fetch(postgres.url, "SHOW fsync") == "on"
    assert await fetch(postgres.url, "SHOW server_encoding") == "UTF8"
    with pytest.raises(asyncpg.InvalidPasswordError):
        await asyncpg.connect(postgres.url, password="wrong")


async def test_postgres_keeps_its_data_through_a_crash_and_a_stop(own_servers):
    postgres = own_servers.postgres
    with fresh_database(postgres.url) as url:
        await fetch(url, "CREATE TABLE kept AS SELECT 7 AS n")
        for end in (postgres.kill, postgres.stop):
            end()
            was_listening = is_listening(postgres.port)
            postgres.start()
            assert not was_listening
            assert await fetch(url, "SELECT n FROM kept") == 7
    assert "automatic recovery in progress" in postgres.log.read_text()


async def test_rabbitmq_keeps_confirmed_messages_through_a_stop_and_a_crash(own_servers):
    rabbitmq = own_servers.rabbitmq
    with fresh_vhost(rabbitmq.url, rabbitmq.management_url) as url:
        async with await aio_pika.connect(url) as connection:
            channel = await connection.channel()
            await channel.declare_queue("kept", durable=True, arguments={"x-queue-type": "quorum"})
        # The stop comes first: RabbitMQ can lose a quorum queue declared just before a crash.
        for end in (rabbitmq.stop, rabbitmq.kill):
            body = end.__name__.encode()
            async with await aio_pika.connect(url) as connection:
                channel = await connection.channel()
                await channel.default_exchange.publish(aio_pika.Message(body), "kept")
            end()
            was_listening = is_listening(rabbitmq.port)
            rabbitmq.start()
            assert not was_listening
        async with await aio_pika.connect(url) as connection:
            queue = await (await connection.channel()).get_queue("kept")
            bodies = [(await queue.get(no_ack=True, timeout=30)).body for _ in range(2)]
    assert bodies == [b"stop", b"kill"]


async def test_frozen_servers_leave_open_connections_waiting_until_thawed(own_servers):
    database = await asyncpg.connect(own_servers.postgres.url)
    async with await aio_pika.connect(own_servers.rabbitmq.url) as broker:
        own_servers.postgres.freeze()
        own_servers.rabbitmq.freeze()
        try:
            query = asyncio.ensure_future(database.fetchval("SELECT 7"))
            channel = asyncio.ensure_future(broker.channel())
            answered, _ = await asyncio.wait([query, channel], timeout=0.5)
        finally:
            own_servers.postgres.thaw()
            own_servers.rabbitmq.thaw()
        assert not answered
        assert await query == 7
        assert not (await channel).is_closed
    await database.close()


def test_every_port_is_on_loopback(own_servers):
    processes = processes_in([own_servers.postgres.folder, own_servers.rabbitmq.folder])
    addresses = listening_addresses(processes)
    # PostgreSQL, AMQP, management, Erlang distribution and epmd.
    assert len({port for _, port in addresses}) == 5
    assert {host for host, _ in addresses} <= {"127.0.0.1", "::1"}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
async def test_a_signal_leaves_no_process_and_no_folder(ending):
    command = [sys.executable, "-c", HOLD_SERVERS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as holder:
        folders = [Path(holder.stdout.readline().strip()) for _ in range(2)]
        running = [processes_in([folder]) for folder in folders]
        os.killpg(holder.pid, ending)
    assert all(running)
    assert not any(folder.exists() for folder in folders)
    async with asyncio.timeout(10):  # Erlang's helpers exit just after it.
        while processes_in(folders):
            await asyncio.sleep(0.05)


async def test_a_server_alone_takes_settings():
    with Postgres({"wal_level": "logical"}) as postgres:
        assert await fetch(postgres.url, "SHOW wal_level") == "logical"
    assert not is_listening(postgres.port)


def test_a_failed_start_quotes_the_log_and_cleans_up():
    postgres = Postgres({"wal_level": "sideways"})
    with pytest.raises(StarfeedError, match='invalid value for parameter "wal_level"'), postgres:
        pass
    assert not postgres.folder.exists()


def test_a_wrong_programs_folder_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("STARFEED_POSTGRES_BIN", str(tmp_path))
    with pytest.raises(StarfeedError, match=r"can't run .*/initdb"), Postgres():
        pass


def test_installing_without_the_extra_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("STARFEED_CACHE", str(tmp_path))
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(StarfeedError, match=r"pip install 'starfeed\[sandbox\]'"):
        install("postgresql", ["postgresql"])
