"""starfeed under the roles, permissions and pruning that docs/operations.md gives."""

import re
import secrets
import shlex
from urllib.parse import urlsplit

import asyncpg
import pytest

from starfeed.model.load import builtin_text
from starfeed.postgres.connection import connected
from starfeed.sandbox.fresh import _manage
from tests.support.checkout import ROOT, documented
from tests.support.harness import Commands, customer, hour, order

PAGE = "operations.md"


class Roles:
    """Roles and users belong to a whole server, so each test has names of its own."""

    def __init__(self, folder, management_url, **urls):
        self.prefix, self.password = f"starfeed_{secrets.token_hex(4)}_", secrets.token_hex(8)
        self.management_url, self.vhost = management_url, urlsplit(urls["amqp_url"]).path[1:]
        self.owner, self.worker = (
            Commands(folder, **{name: self._login(url, role) for name, url in urls.items()})
            for role in ("owner", "worker")
        )

    def _login(self, url, role):
        parts = urlsplit(url)
        address = parts.netloc.rpartition("@")[2]
        return parts._replace(netloc=f"{self.prefix}{role}:{self.password}@{address}").geturl()

    def named(self, text):
        return re.sub(r"starfeed_(?=owner|worker|analyst)", self.prefix, text)

    def permit(self, user, *patterns):
        rights = dict(zip(("configure", "write", "read"), patterns, strict=True))
        _manage(self.management_url, "PUT", f"permissions/{self.vhost}/{self.named(user)}", rights)


@pytest.fixture
async def roles(servers, database, amqp_url, tmp_path):
    management, run = servers.rabbitmq.management_url, database.connection.execute
    roles = Roles(tmp_path, management, database_url=database.url, amqp_url=amqp_url)
    # As on a managed server, where the database's owner is no superuser.
    admin, analyst = f"{roles.prefix}admin", roles.named("starfeed_analyst")
    await run(f"CREATE ROLE {admin} CREATEROLE")
    await run(f"ALTER DATABASE {urlsplit(database.url).path[1:]} OWNER TO {admin}")
    script = roles.named((ROOT / "deploy/roles.sql").read_text())
    await run(f"SET ROLE {admin}; {script}; {script}; RESET ROLE")
    names = []
    for line in re.findall(r"set_permissions (.*)", (ROOT / "docs" / PAGE).read_text()):
        user, *patterns = shlex.split(line)
        names.append(name := roles.named(user))
        await run(f"ALTER ROLE {name} PASSWORD '{roles.password}'")
        _manage(management, "PUT", f"users/{name}", {"password": roles.password, "tags": ""})
        roles.permit(user, *patterns)
    roles.owner("migrate")
    await run(roles.named(documented(PAGE, "Least privileges")))
    yield roles
    await run(f"REASSIGN OWNED BY {admin} TO CURRENT_USER")
    for name in (*names, analyst, admin):
        await run(f"DROP OWNED BY {name} CASCADE; DROP ROLE {name}")
    for name in names:
        _manage(management, "DELETE", f"users/{name}")


def session(commands):
    return connected(commands.environment["STARFEED_DATABASE_URL"])


async def test_daily_work_needs_no_more_than_the_worker_role(roles, starfeed, database, tmp_path):
    worker, run = roles.worker, database.connection.execute
    lines = (("P", 1, "1.00"), ("Q", 1, "2.00"))
    starfeed.publish(
        *(customer(1, at, city=city) for at, city in ((1, "A"), (3, "B"), (5, "C"))),
        customer(2, 1, signupdate="soon", nickname="Two"),
        ("customer", "<customer>"),
        order(1, 6, lines=lines, at=6),
        message_id="first",
    )
    worker("run", "--drain")

    await run("UPDATE etl.message_id SET committed_at = now() - interval '8 days'")
    # A tie that merges two versions, a late change that moves one, and a line that is dropped.
    starfeed.publish(
        customer(1, 3, city="A"), customer(1, 4, city="C", nickname="One"), order(1, 6, at=7)
    )
    worker("run", "--drain")
    assert await database.versions() == [("A", 1, 4), ("C", 4, None)]
    assert await database.value("SELECT count(*) FROM dw.fact_order_line") == 1
    assert await database.value("SELECT count(*) FROM etl.message_id") == 0

    file = tmp_path / "input"
    file.write_text(customer(2, 1, city="D")[1])
    first = await database.value("SELECT min(reject_id) FROM etl.reject")
    worker("rejects", "replay", first, "--file", file)
    worker("rejects", "drop", "--all")
    assert await database.value("SELECT count(*) FROM etl.reject") == 0

    file.write_text(f"key,id,city,updatedat\n500,3,E,{hour(2).isoformat()}\n")
    worker("load", "customer", "--file", file, "--keep-keys", "key")
    assert await database.rows(
        "SELECT city, customer_key = 500 FROM dw.dim_customer WHERE customer_id > 1 ORDER BY city"
    ) == [("D", False), ("E", True)]
    worker("reprocess")
    worker("retract", "customer", 3)
    roles.owner("erase", "customer", 2)
    roles.owner("prune", "--before", hour(3).isoformat())

    latest = await database.value("SELECT max(batch_id) FROM etl.batch")
    await run("UPDATE etl.batch SET finished_at = '2020-01-01' WHERE batch_id < $1", latest)
    async with session(roles.owner) as connection:
        await connection.execute(documented(PAGE, "Pruning the audit trail"))
    kept = "SELECT batch_id FROM etl.batch UNION SELECT batch_id FROM etl.batch_table"
    assert await database.rows(kept) == [(latest,)]
    worker("verify")

    async with session(worker) as connection:
        await connection.execute(documented("runbook.md", "StarfeedQueueStalled"))
        for statement in (
            "CREATE TABLE dw.other ()",
            "DROP TABLE dw.dim_date",
            "TRUNCATE dw.fact_order_line",
            "DELETE FROM etl.batch",
            "DELETE FROM etl.erased",
        ):
            with pytest.raises(asyncpg.InsufficientPrivilegeError):
                await connection.execute(statement)
    await run(f"SET ROLE {roles.named('starfeed_analyst')}")
    assert await database.value("SELECT count(*) FROM dw.dim_customer_current") == 2
    assert await database.value("SELECT count(caught_up_at) FROM dw.freshness") == 3
    for statement in ("TABLE etl.message_block", "TABLE etl.batch", "DELETE FROM dw.removed_row"):
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await run(statement)
    await run("RESET ROLE")
    assert "grant it" in worker("publish", "customer", file, code=1).stderr


async def test_a_new_table_and_an_exchange_need_only_the_stated_rights(roles, starfeed, database):
    model = builtin_text() + (
        '[dimensions.place]\nqueue = "customer"\nrecord = "customer"\nkey = ["city"]\n'
        "[dimensions.place.columns]\ncity = {}\ncountry = {}\n"
        '[queues.customer]\nexchange = "shop"\n'
    )
    roles.owner.use_model(model)
    roles.worker.use_model(model)
    roles.permit("starfeed_owner", "^(customer|product|order|shop)$", "^customer$", "^shop$")
    roles.permit("starfeed_worker", "^$", "^customer$", "^(customer|product|order|shop)$")
    roles.owner("migrate")
    starfeed.publish(customer(city="A"))
    roles.worker("run", "--drain")
    assert await database.rows("SELECT city FROM dw.dim_place") == [("A",)]
