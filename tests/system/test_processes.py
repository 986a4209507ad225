"""A worker, or a `reprocess`, in several processes."""

import signal
import socket

import psutil
from prometheus_client.parser import text_string_to_metric_families

from starfeed.model.load import builtin_text
from starfeed.sandbox.traffic import generate
from tests.support.harness import customer, eventually, order, product, until_blocked
from tests.support.models import record, table, toml
from tests.support.queues import declare_queues


def scraped(worker):
    """Each series by its name and its labels' values. None may come twice."""
    families = text_string_to_metric_families(worker.get("/metrics")[1])
    pairs = [((s.name, *s.labels.values()), s.value) for each in families for s in each.samples]
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


async def started(starfeed, processes=3):
    worker = starfeed.start("--processes", processes)
    await eventually(worker.is_ready)
    assert len(worker.processes()) == processes
    return worker


async def test_the_endpoints_speak_for_every_process(starfeed, warehouse):
    worker = await started(starfeed)
    starfeed.publish(order(1, 1))
    await eventually(lambda: worker.committed() == 1)
    starfeed.publish(customer(1, 0, city="A"), customer(2, 0, city="B"))
    await eventually(lambda: worker.committed() == 3)
    series = scraped(worker)
    assert series["starfeed_messages_total", "loaded", "order"] == 1
    assert series["starfeed_messages_total", "loaded", "customer"] == 2
    assert series["starfeed_rows_total", "inferred", "dim_customer"] == 1
    assert series["starfeed_rows_total", "inserted", "dim_customer"] == 1
    assert series[("starfeed_ready",)] == 1
    largest = max(each.memory_info().rss for each in worker.processes())
    assert series[("process_resident_memory_bytes",)] > 2 * largest

    last = worker.processes()[-1]
    last.suspend()
    assert scraped(worker)["starfeed_messages_total", "loaded", "order"] == 1
    last.resume()
    starfeed.publish(order(2, 1))
    await eventually(lambda: scraped(worker)["starfeed_messages_total", "loaded", "order"] == 2)


async def test_a_process_that_dies_ends_the_worker_and_loses_nothing(starfeed, warehouse):
    # Untimed, so a message that was applied twice or out of turn would show as a version.
    categories = [f"C{number}" for number in range(400)]
    starfeed.set(batch_size=2)
    worker = await started(starfeed)
    _, of_products, other = worker.processes()
    starfeed.publish(*(product(category=each) for each in categories))
    await eventually(worker.committed)
    of_products.kill()
    assert worker.process.wait(30) == 1
    assert "killed by signal 9" in worker.log_path.read_text().splitlines()[-1]
    assert not other.is_running()
    assert worker.committed() < len(categories)
    starfeed("run", "--drain", "--batch-size", 1000)
    rows = await warehouse.rows("SELECT category FROM dw.dim_product ORDER BY valid_from")
    assert [category for (category,) in rows] == categories


async def test_a_second_signal_ends_a_worker_with_a_frozen_process(starfeed, warehouse):
    worker = await started(starfeed, 2)
    first, frozen = worker.processes()
    frozen.suspend()
    first.send_signal(signal.SIGTERM)
    first.send_signal(signal.SIGINT)
    assert worker.process.wait(15) == 1
    assert "didn't stop" in worker.log_path.read_text().splitlines()[-1]
    assert not frozen.is_running()


async def test_heavy_messages_take_turns_across_processes(starfeed, database):
    """One of them takes about 200 MB while it is read, and gives one record."""
    names = ("a", "b", "c")
    dimensions = {name: table(name, {"id": {}}) for name in names}
    starfeed.use_model(toml({"dimensions": dimensions}))
    starfeed("migrate")
    worker = await started(starfeed)
    before = worker.peak_megabytes()
    starfeed.publish(*((n, f"<{n}><id>1</id>{'<x/>' * 600_000}</{n}>") for n in names))
    await eventually(lambda: worker.committed() == 3, 60)
    assert worker.peak_megabytes() - before < 300


async def test_no_process_outlives_the_first(starfeed, warehouse):
    worker = await started(starfeed, 2)
    first, other = worker.processes()
    first.kill()

    def has_ended():
        return not other.is_running() or other.status() == psutil.STATUS_ZOMBIE

    assert await eventually(has_ended, 5)


async def test_a_signal_to_every_process_is_one_clean_stop(starfeed, warehouse):
    """As from a terminal or from systemd. A second signal would cut the batch short."""
    worker = await started(starfeed)
    await warehouse.connection.execute("BEGIN; LOCK dw.fact_order_line")
    starfeed.publish(order(1, 1))
    await until_blocked(warehouse.url)
    worker.signal_all(signal.SIGTERM)
    await warehouse.connection.execute("SELECT pg_sleep(0.5); ROLLBACK")
    assert worker.process.wait(30) == 0
    assert (worker.committed(), starfeed.waiting("order")) == (1, 0)


async def test_no_process_consumes_if_the_address_is_taken(starfeed, warehouse):
    declare_queues(starfeed)
    starfeed.publish(order(1, 1))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = starfeed("run", "--processes", 3, "--metrics-address", address, code=2)
    assert "STARFEED_METRICS_ADDRESS" in done.stderr
    assert starfeed.waiting("order") == 1


async def test_reprocess_in_several_processes_gives_the_right_models_star(starfeed, database):
    wrong = builtin_text().replace('from = "customerid"', 'from = "id"')
    starfeed.use_model(wrong.replace("city = { scd = 2 }", 'city = { scd = 2, from = "town" }'))
    declare_queues(starfeed)
    messages = list(generate(1500, 3))
    starfeed.publish(*messages)
    starfeed("run", "--drain")
    starfeed.use_model(builtin_text())
    starfeed("migrate")
    alone = starfeed.json("reprocess", "--dry-run", "--processes", 1)
    assert starfeed.json("reprocess", "--dry-run", "--processes", 3) == alone
    report = starfeed.json("reprocess", "--processes", 3)
    assert (report["messages"], report["records"]) == (len(messages), alone["records"])
    assert report["tables"].keys() == {"dim_customer", "fact_order_line"}
    assert starfeed.json("reprocess", "--processes", 2)["records"] == 0
    starfeed("verify")
    unmended = "SELECT count(*) FROM dw.dim_customer WHERE is_inferred OR city IS NULL"
    assert await database.value(unmended) == 0


async def test_a_table_that_moves_to_another_queue_keeps_its_keys(starfeed, database):
    def model(queue):
        dimensions = {name: table(name, {"id": {}}) for name in ("a", "b")}
        person = table("person", {"id": {}, "city": {}}, queue=queue)
        return toml({"dimensions": dimensions | {"person": person}})

    starfeed.use_model(model("a"))
    starfeed("migrate")
    people = [record("person", at, id=1, city=city)[1] for at, city in enumerate("XY")]
    # Far more to read on the new queue, so that the old one's records would be removed first.
    filler = [record("b", 0, id=number) for number in range(5000)]
    starfeed.publish(
        *filler, *((q, f"<all><{q}><id>0</id></{q}>{p}</all>") for q in "ab" for p in people)
    )
    starfeed("run", "--drain")
    versions = "SELECT person_key, city FROM dw.dim_person ORDER BY valid_from"
    before = await database.rows(versions)
    starfeed.use_model(model("b"))
    starfeed("migrate")
    assert starfeed.json("reprocess", "--processes", 2)["records"] == 4
    assert await database.rows(versions) == before != []
