"""starfeed behind PgBouncer: session mode works as it comes, and the other modes are refused."""

import asyncio
from contextlib import closing

import pytest

from starfeed.errors import ConfigError, OutageError
from starfeed.postgres.connection import connect
from starfeed.worker import session as sessions
from tests.support.harness import eventually, until_blocked
from tests.support.moves import ONLY_CUSTOMERS, assert_history, consuming, move
from tests.support.pgbouncer import PgBouncer
from tests.support.relay import Relay

ADVISORY = """SELECT count(*) FROM pg_locks JOIN pg_database ON pg_database.oid = database
              WHERE locktype = 'advisory' AND datname = current_database()"""


def session_to(url):
    return sessions.Session(url, lambda: None, lambda *_: asyncio.sleep(0))


@pytest.fixture
def pooler(database_url):
    with PgBouncer(database_url) as pooler:
        yield pooler


@pytest.fixture
def impatient(monkeypatch):
    """A session checks on slow work at once."""
    monkeypatch.setattr(sessions, "_PATIENCE_SECONDS", 0.1)


async def test_a_worker_commits_a_slow_batch_and_its_lease_goes_with_it(starfeed, pooler, database):
    starfeed.set(database_url=pooler.url)
    first = await consuming(starfeed)
    standby = starfeed.start(*ONLY_CUSTOMERS)
    await database.connection.execute("BEGIN; LOCK dw.dim_customer")
    move(starfeed, "AB")
    await until_blocked(database.url)
    await asyncio.sleep(6)  # past the worker's first check on it
    await database.connection.execute("ROLLBACK")
    await assert_history(database.url, "AB")
    assert not first.events("outage")
    assert not standby.events("consuming")

    first.kill()
    move(starfeed, "C")
    await assert_history(database.url, "ABC")
    standby.kill()

    async def holds_nothing():
        return await database.value(ADVISORY) == 0

    await eventually(holds_nothing, 10)


def test_the_commands_work_in_session_mode(starfeed, pooler):
    starfeed.set(database_url=pooler.url)
    starfeed("migrate")
    query = ("--query", "SELECT 1 AS id, 'Oslo' AS city", "--source-url", pooler.url)
    starfeed("load", "customer", *query, "--at", "2024-01-01")
    assert "Oslo" in starfeed("history", "customer", 1).stdout
    assert starfeed.json("status")["batches"]
    starfeed("verify")


@pytest.mark.parametrize("rotates", [0, 1])
@pytest.mark.parametrize("mode", ["transaction", "statement"])
async def test_other_modes_are_refused_and_leave_nothing_behind(database, mode, rotates):
    settings = {"pool_mode": mode, "server_round_robin": rotates}
    with PgBouncer(database.url, **settings) as pooler:
        # Several at once, as a worker's queues connect, and then with several backends in the pool.
        for count in (1, 4, 1):
            attempts = [session_to(pooler.url).open() for _ in range(count)]
            for refusal in await asyncio.gather(*attempts, return_exceptions=True):
                assert isinstance(refusal, ConfigError)
                assert "set pool_mode = session" in str(refusal)
        assert await database.value(ADVISORY) == 0
        last_queries = await database.rows(
            """SELECT query FROM pg_stat_activity
               WHERE datname = current_database() AND pid <> pg_backend_pid()"""
        )
        assert not [query for (query,) in last_queries if "set_config" in query]


def test_a_worker_stops_at_transaction_mode(starfeed, database_url):
    with PgBouncer(database_url, pool_mode="transaction") as pooler:
        log = starfeed("run", "--database-url", pooler.url, code=2).stderr
    assert "a pooler in transaction or statement mode" in log.splitlines()[-1]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("@", "x@", "authentication failed"), ("/starfeed_", "/missing_", "does not exist")],
)
async def test_a_poolers_refusal_is_no_outage(pooler, old, new, cause):
    with pytest.raises(ConfigError, match=cause):
        await connect(pooler.url.replace(old, new))


async def test_a_lost_session_is_noticed_though_its_backend_lives_on(pooler, impatient):
    async def lose(connection):
        # The pooler is told goodbye, and keeps the backend. The client hears nothing more.
        goodbye = b"X\0\0\0\4"
        relay.swap(b"Q\0\0\0\x09lost\0", goodbye)
        relay.go_silent(after=goodbye)
        await connection.execute("lost")

    with Relay(pooler.url) as relay, closing(session_to(relay.url)) as session:
        await session.open()
        with pytest.raises(OutageError, match="went silent"):
            await asyncio.wait_for(session.run(lose), 10)


async def test_long_work_gets_done_when_the_pool_has_no_backend_to_spare(database_url, impatient):
    with PgBouncer(database_url, default_pool_size=1) as pooler:
        url = f"{pooler.url}?connect_timeout=1"
        with closing(session_to(url)) as session:
            await session.open()
            with pytest.raises(OutageError, match="no answer"):
                await session.run(lambda c: c.execute("SELECT pg_sleep(1.5)"))
            await session.open()
            await session.run(lambda c: c.execute("SELECT pg_sleep(1.5)"))
