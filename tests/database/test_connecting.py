"""libpq's options, several hosts, and what a role or a server sets that starfeed must not heed."""

import asyncio
import socket
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import asyncpg
import pytest

from starfeed.errors import ConfigError, OutageError
from starfeed.postgres.connection import connect, connected, translated
from starfeed.sandbox.postgres import Postgres
from starfeed.worker import session as sessions
from tests.support.harness import customer, eventually, hour
from tests.support.loading import load_fixture  # noqa: F401
from tests.support.ports import closed_port
from tests.support.relay import Relay

PORT = "SELECT inet_server_port()"


def at(url, *ports, options=""):
    """The URL with these ports on loopback as its hosts."""
    parts = urlsplit(url)
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[0]}@{hosts}{parts.path}?{options}"


async def ask(url, sql=PORT):
    async with connected(url) as connection:
        return await connection.fetchval(sql)


@contextmanager
def silent_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture(scope="module")
def pair():
    """A primary, and a standby that is a copy of it."""
    small = {"shared_buffers": "16MB"}
    with Postgres(small) as primary, closing(Postgres(small)) as standby:
        copy = ["--pgdata", standby.folder / "data", "--checkpoint=fast", "--no-sync"]
        standby._run([primary.programs / "pg_basebackup", "-d", primary.url, "-R", *copy])
        standby.start()
        yield primary, standby


async def test_each_host_has_its_own_connect_timeout(pair):
    primary, _ = pair
    with silent_port() as silent, closed_port() as closed:
        url = at(primary.url, silent, closed, primary.port, options="connect_timeout=1")
        assert await ask(url) == primary.port
        with pytest.raises(OutageError, match=f"{silent}: no answer; 127.0.0.1:{closed}: "):
            await connect(at(primary.url, silent, closed, options="connect_timeout=1"))


@pytest.mark.parametrize(
    ("wanted", "is_primary"),
    [
        ("", True),
        ("read-write", True),
        ("primary", True),
        ("read-only", False),
        ("standby", False),
        ("prefer-standby", False),
    ],
)
async def test_the_host_with_the_wanted_role_is_chosen(pair, wanted, is_primary):
    primary, standby = pair
    right, wrong = (primary, standby) if is_primary else (standby, primary)
    url = at(primary.url, wrong.port, right.port, options=f"target_session_attrs={wanted}")
    assert await ask(url) == right.port


async def test_a_preference_falls_back_and_a_demand_waits(pair):
    primary, standby = pair
    with closed_port() as closed:
        assert await ask(at(primary.url, closed, standby.port)) == standby.port
    assert await ask(f"{primary.url}?target_session_attrs=prefer-standby") == primary.port
    with pytest.raises(OutageError, match="the server is not primary"):
        await connect(at(primary.url, standby.port, options="target_session_attrs=primary"))


async def test_random_hosts_are_all_used_and_slow_work_is_checked_where_it_runs(pair, monkeypatch):
    monkeypatch.setattr(sessions, "_PATIENCE_SECONDS", 0.02)
    ports = [server.port for server in pair]
    url = at(pair[0].url, *ports, options="load_balance_hosts=random&target_session_attrs=any")
    seen = set()

    async def has_seen_both():
        await session.open()
        seen.add(await session.run(lambda c: c.fetchval(f"{PORT} FROM pg_sleep(0.2)")))
        return seen == set(ports)

    with closing(sessions.Session(url, lambda: None, lambda *_: asyncio.sleep(0))) as session:
        await eventually(has_seen_both)


async def test_options_come_from_the_url_then_the_service_then_the_environment(
    pair, tmp_path, monkeypatch
):
    primary, _ = pair
    (tmp_path / "services").write_text(
        f"[dw]\nhostaddr=127.0.0.1\nport={primary.port}\napplication_name=service\ndbname=none\n"
        "[strict]\nrequire_auth=scram-sha-256\n"
    )
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    monkeypatch.setenv("PGAPPNAME", "environment")
    monkeypatch.setenv("PGOPTIONS", "-c work_mem=5MB")
    login = urlsplit(primary.url).netloc.rpartition("@")[0]
    url = f"postgresql://{login}@localhost/postgres?sslsni=1&service=dw"
    shown = "SELECT current_setting('application_name') || ' ' || current_setting('work_mem')"
    assert await ask(url, shown) == "service 5MB"
    with pytest.raises(ConfigError, match="require_auth is not supported"):
        await connect(f"{primary.url}?service=strict")
    monkeypatch.setenv("PGCHANNELBINDING", "require")
    with pytest.raises(ConfigError, match="channel_binding=require is not supported"):
        await connect(url)


async def test_hostaddr_is_dialled_in_place_of_the_name(pair, tmp_path):
    primary, _ = pair
    assert await ask(f"{primary.url}?host={tmp_path}&hostaddr=127.0.0.1") == primary.port


async def test_keepalive_options_reach_the_socket(database_url):
    async with connected(f"{database_url}?keepalives_interval=7") as connection:
        tcp = connection._transport.get_extra_info("socket")
        assert tcp.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert tcp.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("require_auth=scram-sha-256", "require_auth is not supported; .* sslmode=verify-full"),
        ("sslsni=0", "sslsni=0 is not supported; leave it out"),
        ("gssencmode=require", "gssencmode=require is not supported"),
        ("sslcrldir=lists", "sslcrldir is not supported; .* sslcrl"),
        ("host=localhost&hostaddr=127.0.0.1&sslmode=verify-full", "hostaddr is not supported"),
        ("sslrootcert=system&sslmode=require", "use sslmode=verify-full"),
        ("sslrootcert=missing.pem&sslmode=verify-ca", "a TLS file can't be read"),
        (f"sslrootcert={__file__}&sslmode=verify-ca", "a TLS file can't be read"),
        ("sslmod=require", "sslmod is no connection option; is it sslmode"),
        ("sslmode=yes", "sslmode` parameter must be one of"),
        ("search_path=dw", "options=-c%20search_path%3DVALUE"),
        ("connect_timeout=soon", "connect_timeout must be a whole number"),
        ("load_balance_hosts=yes", "must be disable or random"),
        ("target_session_attrs=leader", "must be any, read-write"),
        ("options=-c%20work_mem%3Dlots", 'invalid value for parameter "work_mem".*DATABASE_URL'),
    ],
)
async def test_what_cannot_be_honoured_is_refused_by_name(servers, options, message):
    with pytest.raises(ConfigError, match=message):
        await connect(f"{servers.postgres.url}?{options}")


async def test_a_server_that_cannot_watch_its_clients_is_used_all_the_same(database_url):
    # A server on Windows refuses any interval but 0, with the SQLSTATE that this one gets.
    show = "SHOW client_connection_check_interval"
    with Relay(database_url) as relay:
        relay.swap(b"check_interval = '1s'", b"check_interval = '1x'")
        assert await ask(relay.url, show) == "0"
        assert await ask(relay.url, show) == "1s"


async def test_the_databases_time_limits_cut_no_batch_and_no_load(warehouse, load):
    limits = await warehouse.rows(
        "SELECT name FROM pg_settings WHERE name ~ '^(statement|lock|transaction|idle.*n)_timeout'"
    )
    name = urlsplit(warehouse.url).path[1:]
    for (limit,) in limits:
        await warehouse.connection.execute(f"ALTER DATABASE {name} SET {limit} = 500")
    blocker = warehouse.connection
    async with connected(warehouse.url) as idle, connected(warehouse.url) as warehouse.connection:
        await blocker.execute("BEGIN; LOCK dw.dim_customer")
        batch = asyncio.create_task(warehouse.load(customer(1)))
        await asyncio.sleep(0.8)
        await blocker.execute("COMMIT")
        await batch
        await idle.execute("BEGIN")
        await load("customer", query="SELECT 2 AS id FROM pg_sleep(0.8)", at=hour(1))
        assert await idle.fetchval("SELECT count(*) FROM dw.dim_customer") == 2
    warehouse.connection = blocker


async def test_a_mistake_in_calling_the_driver_is_no_outage(database):
    with pytest.raises(asyncpg.InterfaceError, match="expects 1 argument"), translated():
        await database.value("SELECT $1::int")
    other = await connect(database.url)
    await database.value("SELECT pg_terminate_backend($1, 5000)", other.get_server_pid())
    for _ in range(2):  # as the news arrives, and after it
        with pytest.raises(OutageError), translated():
            async with other.transaction():
                await other.execute("SELECT")
