"""`starfeed run`, as a process between the real broker and the real database."""

import json
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from starfeed.model.load import builtin_text
from tests.support.harness import customer, eventually, order
from tests.support.ports import closed_port
from tests.support.queues import QUEUES, declare_queues


async def test_run_sets_itself_up_and_reports_without_telling_secrets(
    starfeed, database, database_url, amqp_url
):
    worker = starfeed.start()
    await eventually(worker.is_ready)
    assert [starfeed.waiting(queue) for queue in QUEUES] == [0, 0, 0]
    assert worker.get("/healthz")[0] == 200
    starfeed.publish(
        customer(1, 1, surname="Secretname", city="Secretcity", nickname="Secretnick"),
        customer(2, 1, signupdate="Secretdate"),
        ("customer", "<customer><city>Secretcity</Secrettag>"),
        order(1, 2),
    )
    await eventually(lambda: worker.committed() == 4)
    assert await database.rows(
        "SELECT city FROM dw.fact_order_line JOIN dw.dim_customer USING (customer_key)"
    ) == [("Secretcity",)]

    status, metrics = worker.get("/metrics")
    assert status == 200
    assert {
        (sample.labels["queue"], sample.labels["outcome"]): sample.value
        for family in text_string_to_metric_families(metrics)
        for sample in family.samples
        if sample.name == "starfeed_messages_total" and sample.value
    } == {("customer", "loaded"): 1, ("customer", "rejected"): 2, ("order", "loaded"): 1}

    worker.process.terminate()
    assert worker.process.wait(30) == 0
    log = worker.log_path.read_text()
    assert all({"event", "level", "timestamp"} <= json.loads(x).keys() for x in log.splitlines())
    assert sum(each["messages"] for each in worker.events("rejected")) == 2
    passwords = [urlsplit(url).password for url in (database_url, amqp_url)]
    for secret in filter(None, ["Secret", *passwords]):
        assert secret not in log + metrics


async def test_a_worker_without_its_database_is_alive_but_not_ready(starfeed):
    declare_queues(starfeed)
    starfeed.publish(customer(city="A"))
    with closed_port() as port:
        starfeed.set(database_url=f"postgresql://loader:Secretword@127.0.0.1:{port}/dw")
        worker = starfeed.start()
        await eventually(lambda: "postgresql" in worker.log_path.read_text().lower())
        assert (worker.get("/healthz")[0], worker.get("/readyz")[0]) == (200, 503)
        worker.process.terminate()
        assert worker.process.wait(30) == 0
    assert "Secret" not in worker.log_path.read_text()
    assert starfeed.waiting("customer") == 1


async def test_drain_empties_only_the_queues_that_are_named(starfeed, database):
    declare_queues(starfeed)
    starfeed.publish(customer(city="A"), order(1, 1))
    starfeed("run", "--drain", "--queue", "customer", "--queue", "product")
    assert [starfeed.waiting(queue) for queue in QUEUES] == [0, 0, 1]
    assert await database.rows("SELECT city FROM dw.dim_customer") == [("A",)]
    assert await database.value("SELECT count(*) FROM dw.fact_order_line") == 0


async def test_sigterm_in_mid_stream_loses_and_repeats_nothing(starfeed, database):
    # Untimed, so a message that was applied twice or out of turn would show as a version.
    cities = [f"C{number}" for number in range(1000)]
    declare_queues(starfeed)
    starfeed.publish(*(customer(city=city) for city in cities))
    worker = starfeed.start("--batch-size", 2)
    await eventually(lambda: worker.events("committed"))
    worker.process.terminate()
    assert worker.process.wait(30) == 0
    loaded = await database.value("SELECT count(*) FROM dw.dim_customer")
    assert 0 < loaded < len(cities)
    await eventually(lambda: starfeed.waiting("customer") == len(cities) - loaded)
    starfeed("run", "--drain")
    assert [city for city, *_ in await database.versions()] == cities
    assert starfeed.waiting("customer") == 0


async def test_run_refuses_a_schema_that_needs_migrate(starfeed, warehouse):
    declare_queues(starfeed)
    starfeed.publish(customer(city="A"))
    starfeed.use_model(builtin_text().replace("\ncity =", "\nregion = {}\ncity ="))
    assert "starfeed migrate" in starfeed("run", "--drain", code=2).stderr.splitlines()[-1]
    assert starfeed.waiting("customer") == 1
    assert await warehouse.versions() == []
