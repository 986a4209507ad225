"""`migrate` beside other people's transactions."""

import asyncio
import re
import secrets
import subprocess
import sys
from urllib.parse import urlsplit

import asyncpg
import pytest

from starfeed.model.load import builtin_text, parse_model
from starfeed.operations import migrate as migrating
from starfeed.postgres.connection import connected
from tests.database.test_model_changes import DESTRUCTIVE, MODEL, RECORDS, SAFE
from tests.support.harness import Commands, customer, eventually, product
from tests.support.models import edited, toml

WIDER = builtin_text().replace("city = {", "street = {}\ncity = {")
WAITING = """SELECT count(*) FROM pg_stat_activity
             WHERE datname = current_database() AND wait_event_type = 'Lock'"""


@pytest.fixture
async def analyst(warehouse):
    connection = await asyncpg.connect(warehouse.url, server_settings={"application_name": "bi"})
    yield connection
    connection.terminate()


async def beside(warehouse, work):
    """Runs `work` on a connection of its own, as another process would."""
    async with warehouse.beside() as other:
        return await work(other)


async def test_behind_a_reader_it_names_the_reader_and_everything_else_goes_on(
    warehouse, analyst, tmp_path
):
    commands = Commands(tmp_path, database_url=warehouse.url)
    (tmp_path / "wider.toml").write_text(WIDER)
    await analyst.execute("BEGIN; SELECT FROM dw.dim_customer WHERE city = 'Secret'")
    command = [sys.executable, "-m", "starfeed", "migrate", "--model", tmp_path / "wider.toml"]
    with subprocess.Popen(
        command, env=commands.environment, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            await eventually(lambda: warehouse.value(WAITING))
            async with asyncio.timeout(20):
                await warehouse.load(customer(city="A"), product())
                assert await warehouse.value("SELECT count(*) FROM dw.dim_customer") == 1
            assert len(commands.json("status")["batches"]) == 2
            line = process.stderr.readline()
            await analyst.execute("COMMIT")
            assert process.wait(30) == 0
        finally:
            process.kill()
    user = urlsplit(warehouse.url).username
    blocker = rf"pid {analyst.get_server_pid()} \(user {user}, application bi, .* for \d+ s\)\."
    assert re.match(f"Waiting for dw.dim_customer, behind {blocker}", line)
    assert "Secret" not in line
    assert await warehouse.rows("SELECT city, street FROM dw.dim_customer") == [("A", None)]


async def test_behind_a_stuck_batch_it_names_the_cause_and_other_queues_go_on(warehouse, analyst):
    await warehouse.load(customer(1, first_name="A"))
    await analyst.execute("BEGIN; SELECT FROM dw.dim_customer FOR UPDATE")
    stuck = asyncio.create_task(beside(warehouse, lambda w: w.load(customer(1, first_name="B"))))
    await eventually(lambda: warehouse.value(WAITING))
    told = []
    migration = asyncio.create_task(
        beside(warehouse, lambda w: w.migrate(WIDER, on_wait=told.append))
    )
    await eventually(lambda: told)
    assert "starfeed's own lock" in told[0]
    assert f"pid {analyst.get_server_pid()} " in told[0]
    async with asyncio.timeout(20):
        await warehouse.load(("product", "<bad"))
    await analyst.execute("COMMIT")
    await asyncio.gather(stuck, migration)


async def test_an_owner_who_cannot_see_other_sessions_still_names_the_blocker(database):
    name, parts = f"starfeed_{secrets.token_hex(4)}", urlsplit(database.url)
    run = database.connection.execute
    await run(f"CREATE ROLE {name} LOGIN PASSWORD '{name}'")
    await run(f"GRANT CREATE ON DATABASE {parts.path[1:]} TO {name}")
    url = parts._replace(netloc=f"{name}:{name}@{parts.netloc.rpartition('@')[2]}").geturl()
    try:
        async with connected(url) as connection:
            await migrating.migrate(connection, parse_model(builtin_text()))
            await run("BEGIN; SELECT FROM dw.dim_customer_current")
            told = []
            migration = asyncio.create_task(
                migrating.migrate(connection, parse_model(WIDER), on_wait=told.append)
            )
            await eventually(lambda: told)
            await run("COMMIT")
            assert await migration
    finally:
        await run("ROLLBACK")
        await run(f"DROP OWNED BY {name} CASCADE; DROP ROLE {name}")
    pid = database.connection.get_server_pid()
    assert re.search(rf"pid {pid} \(user {parts.username}, .* for over \d+ s", told[0])


async def test_readers_of_tables_that_it_does_not_alter_are_not_in_its_way(warehouse, analyst):
    await analyst.execute("BEGIN; SELECT FROM dw.dim_product, dw.fact_order_line, etl.model")
    async with asyncio.timeout(20):
        assert await warehouse.migrate(WIDER)


async def test_every_lock_is_taken_before_any_work(database, monkeypatch):
    strong = """SELECT relation, mode = 'AccessExclusiveLock' FROM pg_locks
                WHERE pid = pg_backend_pid() AND relation = ANY($1)
                    AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock')"""
    apply, checked = migrating._apply, []

    class UndoError(Exception):
        pass

    async def apply_and_undo(*arguments):
        existing = await database.value(
            "SELECT array_agg(oid) FROM pg_class WHERE relkind IN ('r', 'v') AND oid >= 16384"
        )
        before = set(await database.rows(strong, existing))
        await apply(*arguments)
        checked.append(set(await database.rows(strong, existing)) - before)
        raise UndoError

    await database.migrate(toml(MODEL))
    await database.load(*RECORDS)
    monkeypatch.setattr(migrating, "_apply", apply_and_undo)
    changes = [*SAFE.values(), *DESTRUCTIVE.values()]
    for change in changes:
        with pytest.raises(UndoError):
            await database.migrate(toml(edited(MODEL, change)), allow_destructive=True)
    assert checked == [set()] * len(changes)
