"""`load` beside a worker, and after a crash."""

import subprocess
import sys

from tests.support.harness import customer, eventually, hour, order
from tests.support.loading import load_fixture as load_fixture
from tests.support.loading import stored
from tests.support.translation import snapshot


def extract(folder, members):
    path = folder / "customers.csv"
    path.write_text("id,surname,city\n" + "".join(f"{n},Old,C{n}\n" for n in range(members)))
    return path


async def test_an_old_extract_beside_a_worker_is_as_if_it_came_first(
    warehouse, load, starfeed, tmp_path
):
    path = extract(tmp_path, 200)
    live = [
        message
        for n in range(0, 200, 2)
        for message in (customer(n, 5, surname="New", city=f"C{n % 4}"), order(n, n % 9, n))
    ]
    await load("customer", file=path, at=hour(1))
    await warehouse.load(*live)
    wanted = await snapshot(warehouse.connection)

    await warehouse.reset()
    await eventually(starfeed.start().is_ready)
    starfeed.publish(*live[:60])
    await eventually(lambda: warehouse.value("SELECT count(*) FROM dw.fact_order_line"))
    starfeed.publish(*live[60:])
    await load("customer", file=path, at=hour(1), batch_size=5)
    done = "SELECT sum(messages) = 200 FROM etl.batch WHERE load_id IS NULL"
    await eventually(lambda: warehouse.value(done))
    assert await snapshot(warehouse.connection) == wanted


async def test_a_killed_load_that_is_run_again_equals_an_unbroken_one(
    warehouse, load, starfeed, tmp_path
):
    path = extract(tmp_path, 1000)
    path.write_text(path.read_text().replace("\n1,", "\nx,"))
    await load("customer", file=path, at=hour(1))
    wanted = await snapshot(warehouse.connection)

    await warehouse.reset()
    options = ["--file", path, "--at", hour(1).isoformat(), "--batch-size", "2"]
    command = [sys.executable, "-m", "starfeed", "load", "customer", *options]
    with subprocess.Popen(command, env=starfeed.environment) as process:
        try:
            await eventually(lambda: warehouse.value("SELECT count(*) > 9 FROM dw.dim_customer"))
        finally:
            process.kill()
    (done,) = await stored(warehouse, "dw.dim_customer")
    assert len(done) < 999

    report = starfeed.json("load", "customer", *options[:4], code=1)
    assert report["tables"]["dim_customer"]["rejected"] == 1
    assert await snapshot(warehouse.connection) == wanted
    assert set(done) < set(*await stored(warehouse, "dw.dim_customer"))
    assert await warehouse.value("SELECT count(*) FROM etl.reject") == 1
