"""The manual's incremental model, under real dbt. `make chaos` installs that."""

import asyncio
import json
import os
import random
import subprocess
from urllib.parse import urlsplit

from tests.support.checkout import ROOT, documented
from tests.support.harness import customer, order, xml
from tests.support.mending import numbered, retracted, undone

_DIFFERENCE = """SELECT count(*) FROM (
    (TABLE dw.fact_order_line EXCEPT ALL TABLE copy.order_line) UNION ALL
    (TABLE copy.order_line EXCEPT ALL TABLE dw.fact_order_line)) AS difference"""


def dbt_in(folder, database_url):
    url = urlsplit(database_url)
    output = {"type": "postgres", "host": url.hostname, "port": url.port, "schema": "copy"}
    output |= {"user": url.username, "password": url.password, "dbname": url.path[1:]}
    profiles = {"copy": {"target": "only", "outputs": {"only": output}}}
    (folder / "profiles.yml").write_text(json.dumps(profiles))
    (folder / "dbt_project.yml").write_text(json.dumps({"name": "copy", "profile": "copy"}))
    (folder / "models").mkdir()
    (folder / "models/order_line.sql").write_text(documented("reading.md", "Incremental reads"))
    command = [ROOT / ".venv-peers/bin/dbt", "run", "--no-version-check", "--quiet"]
    environment = os.environ | {"DO_NOT_TRACK": "1"}
    return lambda: subprocess.run(command, cwd=folder, env=environment, check=True, timeout=120)


async def test_dbt_keeps_an_exact_copy_while_the_table_changes(warehouse, tmp_path):
    dbt, rng, clock = dbt_in(tmp_path, warehouse.url), random.Random(1), iter(range(10**6))

    async def churn():
        amended = [
            order(
                id, rng.randrange(99), id % 9, [("P", 1, 1)] * rng.randint(1, 3), next(clock) / 99
            )
            for id in rng.sample(range(200), 10)
        ]
        numbers = await numbered(warehouse, *amended)
        await warehouse.load(customer(rng.randrange(9), rng.uniform(0, 99), city=rng.random()))
        await warehouse.load(("order", xml("order", id=rng.randrange(200), deleted="true")))
        retraction = await retracted(warehouse, numbers[:3])
        if rng.random() < 0.5:
            await undone(warehouse, retraction)

    for _ in range(3):
        running = asyncio.create_task(asyncio.to_thread(dbt))
        while not running.done():
            await churn()
        await running
    assert await warehouse.value(_DIFFERENCE) > 0
    dbt()
    assert await warehouse.value(_DIFFERENCE) == 0
    assert await warehouse.value("SELECT count(*) FROM dw.removed_row") > 50
