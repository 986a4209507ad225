"""Key ranges, and the recipe that gathers regional stars into one database."""

import os
import subprocess
from contextlib import AsyncExitStack, closing

from starfeed.model.load import builtin_text
from starfeed.postgres.connection import connected
from starfeed.sandbox.postgres import Postgres
from starfeed.settings import KeyRange
from tests.support.checkout import ROOT, documented
from tests.support.harness import Warehouse, customer, eventually, order, xml
from tests.support.mending import pruned


async def test_running_out_of_keys_stops_the_worker_until_the_range_is_widened(database, starfeed):
    starfeed.set(key_range="100-103", batch_size=2)
    starfeed("migrate")
    starfeed.publish(*(customer(n, 0, city="A") for n in range(9)))
    assert "STARFEED_KEY_RANGE" in starfeed("run", "--drain", code=1).stderr
    keys = "SELECT customer_key FROM dw.dim_customer ORDER BY customer_id"
    first = await database.rows(keys)
    assert first and all(100 <= key <= 103 for (key,) in first)

    starfeed.set(key_range="100-199")
    starfeed("migrate")
    starfeed("run", "--drain")
    every = await database.rows(keys)
    assert len(every) == 9 and every[: len(first)] == first
    assert all(100 <= key <= 199 for (key,) in every)
    assert await database.value("SELECT count(*) FROM etl.reject") == 0


def regional_model(schema):
    model = builtin_text().replace('"dw"', f'"{schema}"', 1)
    return model.replace('from = "customerid"', 'from = "customerid", required = false')


async def test_the_recipe_gathers_two_regions_with_their_keys():
    async with AsyncExitStack() as stack:

        async def opened(url):
            return Warehouse(url, await stack.enter_async_context(connected(url)))

        regional, central = (
            stack.enter_context(closing(Postgres(settings)))
            for settings in ({"wal_level": "logical"}, {})
        )
        regional.start()
        central.start()
        centre, regions = await opened(central.url), {}
        for name, low in (("eu", 1000), ("us", 2000)):
            await (await opened(regional.url)).connection.execute(f"CREATE DATABASE {name}")
            region = regions[name] = await opened(regional.url.removesuffix("postgres") + name)
            await region.migrate(regional_model(f"dw_{name}"), key_range=KeyRange(low, low + 999))
            await region.load(customer(1, 0, city=name), order(name, 5), order(f"{name}?", 5, None))

        def follow(heading, **variables):
            path = f"{central.programs}{os.pathsep}{os.environ['PATH']}"
            command = ["bash", "-eo", "pipefail", "-c", documented("regions.md", heading)]
            environment = {"PATH": path, "CENTRE_URL": centre.url, **variables}
            subprocess.run(command, env=environment, cwd=ROOT, check=True, timeout=60)

        for name, region in regions.items():
            follow("Replicate each region", SCHEMA=f"dw_{name}", REGION_URL=region.url)
        follow("Join them in the centre")

        async def has_caught_up():
            for table, columns in (
                ("dim_customer", "customer_key, city, valid_from, valid_to"),
                ("fact_order_line", "order_id, customer_key, product_key, amount"),
                ("dim_date", "date_key"),
            ):
                wanted = set()
                for name, region in regions.items():
                    wanted.update(await region.rows(f"SELECT {columns} FROM dw_{name}.{table}"))
                rows = await centre.rows(f"SELECT {columns} FROM dw.{table}")
                if set(rows) != wanted or len(rows) != len(wanted):
                    return False
            return True

        joined = """SELECT order_id, customer_key, city FROM dw.fact_order_line
                    JOIN dw.dim_customer USING (customer_key) JOIN dw.dim_date USING (date_key)
                    ORDER BY 1"""
        await eventually(has_caught_up)
        assert await centre.rows(joined) == [
            ("eu", 1000, "eu"),
            ("eu?", 0, None),
            ("us", 2000, "us"),
            ("us?", 0, None),
        ]

        await regions["eu"].load(customer(1, 2, city="moved"), order("next", "2025-01-01"))
        await regions["us"].load(("order", xml("order", id="us?", deleted="true")))
        await eventually(has_caught_up)
        assert await centre.rows(joined) == [
            ("eu", 1001, "moved"),
            ("eu?", 0, None),
            ("next", 1001, "moved"),
            ("us", 2000, "us"),
        ]
        removed = "SELECT count(*) FROM dw_us.removed_row"
        assert await centre.value(removed) == 1
        await pruned(regions["us"], await regions["us"].value("SELECT now()"))

        async def is_pruned():
            return not await centre.value(removed)

        await eventually(is_pruned)
        current = "SELECT source_schema, city FROM dw.dim_customer_current WHERE customer_id = 1"
        assert sorted(await centre.rows(current)) == [("dw_eu", "moved"), ("dw_us", "us")]
