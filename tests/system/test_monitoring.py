"""The metrics, the dashboard and the alerts, through a real Prometheus."""

import json
import re

from prometheus_client.parser import text_string_to_metric_families

from starfeed.model.load import builtin_text
from tests.support.checkout import ROOT
from tests.support.harness import customer, eventually, order, product
from tests.support.prometheus import CONFIGURATION, Prometheus

METRIC = re.compile(r"\b(?:starfeed|process)_\w+")
# What the traffic below must show, with two workers of which one stands by.
EXPECTED = {
    "sum(starfeed_ready)": 2,
    "sum(starfeed_build_info)": 2,
    "sum(starfeed_active)": 3,
    'sum(starfeed_messages_total{outcome="loaded"})': 6,
    'sum(starfeed_messages_total{queue="customer", outcome="repeated"})': 1,
    'sum(starfeed_messages_total{queue="customer", outcome="rejected"})': 1,
    'sum(starfeed_rows_total{table="dim_customer", action="versioned"})': 2,
    'sum(starfeed_rows_total{table="fact_order_line", action="inserted"})': 1,
    'sum(starfeed_late_changes_total{table="dim_customer"})': 1,
    'sum(starfeed_repointed_rows_total{table="fact_order_line"})': 1,
    'sum(starfeed_ignored_changes_total{table="dim_customer"})': 1,
    'sum(starfeed_unchanged_records_total{table="dim_customer"})': 1,
    'sum(starfeed_unread_elements_total{queue="customer"})': 1,
    'sum(starfeed_records_total{queue="product"})': 0,
    'sum(starfeed_records_total{queue="customer"})': 4,
    'sum(starfeed_skipped_records_total{queue="product"})': 1,
    'min(starfeed_inferred_members{table="dim_product"})': 1,
    'min(starfeed_open_rejects{queue="customer"})': 1,
    "sum(starfeed_batch_messages_sum)": 8,
    "sum(starfeed_batch_duration_seconds_count)": 8,
    "sum(starfeed_commit_latency_seconds_count)": 8,
    "count(time() - starfeed_last_commit_timestamp_seconds < 60)": 6,
    "count(time() - starfeed_last_check_timestamp_seconds < 60)": 6,
    'sum(starfeed_reconnects_total{server="postgresql"}) > bool 0': 1,
}


def families(worker):
    found = text_string_to_metric_families(worker.get("/metrics")[1])
    return [family for family in found if family.name.startswith("starfeed_")]


def series(worker):
    return {
        (sample.name, *sorted(sample.labels.items())): sample.value
        for family in families(worker)
        for sample in family.samples
    }


def dashboard_queries():
    panels = json.loads((ROOT / "deploy/grafana/starfeed.json").read_text())["panels"]
    targets = [target for panel in panels for target in panel["targets"]]
    return [target["expr"].replace("$__rate_interval", "1m") for target in targets]


async def send_traffic(starfeed, worker):
    """A batch for each message, so that the counts don't depend on timing."""
    moved = customer(1, 5, city="C")
    messages = [
        customer(1, 1, city="A", signupdate="2024-01-01", nickname="One"),
        *(moved, moved, order(1, 3), customer(1, 2, city="B")),
        customer(1, 6, signupdate="2024-01-02"),
        ("customer", "<customer>"),
        product(name="Draft"),
    ]
    for count, message in enumerate(messages, 1):
        starfeed.publish(message, message_id="retried")
        await eventually(lambda count=count: len(worker.events("committed")) == count)


async def test_prometheus_sees_what_workers_do(starfeed, database):
    only_named = 'record = "product"\nwhere = { name = ["Named"] }'
    starfeed.use_model(builtin_text().replace('record = "product"', only_named))
    active = starfeed.start()
    await eventually(active.is_ready)
    at_start = series(active).keys()
    standby = starfeed.start()
    await eventually(standby.is_ready)
    with Prometheus([active, standby]) as prometheus:
        await send_traffic(starfeed, active)
        await database.connection.execute(
            """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
               WHERE datname = current_database() AND application_name = 'starfeed worker'"""
        )

        def wrong():
            found = {query: prometheus.values(query) for query in EXPECTED}
            return {query: got for query, got in found.items() if got != [EXPECTED[query]]}

        try:
            await eventually(lambda: not wrong())
        except AssertionError:
            assert not wrong()
        assert series(active).keys() == series(standby).keys() == at_start

        for query in dashboard_queries():
            await eventually(lambda query=query: prometheus.values(query), 5)
        await eventually(lambda: all(rule["health"] == "ok" for rule in prometheus.rules()))
        queries = " ".join([*dashboard_queries(), *(rule["query"] for rule in prometheus.rules())])
        assert set(METRIC.findall(queries)) <= set(prometheus.get("label/__name__/values"))
        await eventually(lambda: prometheus.values('ALERTS{alertname="StarfeedOpenRejects"}'))

    section = (ROOT / "docs/operations.md").read_text().split("\n## Metrics\n")[1].split("\n## ")[0]
    table = re.findall(r"^\| `(starfeed_\w+)`", section, re.M)
    suffixes = {"counter": "_total"}
    assert set(table) == {each.name + suffixes.get(each.type, "") for each in families(active)}


async def test_queue_depth_counts_what_waits_in_the_broker(starfeed):
    starfeed("publish", "customer", "-", input=customer()[1])
    starfeed.publish(customer(), customer())
    with starfeed.channel() as channel:
        # Another client's consumer, holding one message, keeps the worker standing by.
        channel.basic_qos(prefetch_count=1)
        channel.basic_consume("customer", lambda *_: None)
        worker = starfeed.start("--queue", "customer")
        await eventually(worker.is_ready)
        depth, active = (
            (f"starfeed_{name}", ("queue", "customer")) for name in ("queue_depth", "active")
        )
        await eventually(lambda: series(worker)[depth] == 2)
        assert series(worker)[active] == 0
    await eventually(lambda: (series(worker)[depth], series(worker)[active]) == (0, 1))


def test_every_alert_has_a_unit_test_and_a_runbook_entry():
    rules = (CONFIGURATION / "alerts.yml").read_text()
    alerts = re.findall(r"alert: (\w+)", rules)
    tested = re.findall(r'alertname="(\w+)"', (CONFIGURATION / "alerts_test.yml").read_text())
    assert set(tested) == set(alerts)
    assert re.findall(r"^## (.*)", (ROOT / "docs/runbook.md").read_text(), re.M) == alerts
    assert re.findall(r"runbook: docs/runbook.md#(\w+)", rules) == [each.lower() for each in alerts]
