"""How work is dealt out to processes, and how their reports are put together."""

from dataclasses import replace

import pytest
from prometheus_client import CollectorRegistry, Counter, Gauge

from starfeed.model.envelope import Span
from starfeed.model.load import builtin_text, parse_model
from starfeed.operations.mend.reprocess import bundles
from starfeed.operations.progress import JointProgress
from starfeed.processes import deal
from starfeed.settings import Settings
from starfeed.telemetry.endpoints import Snapshot, merged
from starfeed.telemetry.health import Health
from tests.support.models import table, toml

STAR = parse_model(builtin_text(), "test")


@pytest.mark.parametrize(
    ("jobs", "processes", "shares"),
    [("abcde", 2, ["ace", "bd"]), ("ab", 4, ["a", "b"]), ("abc", 1, ["abc"]), ("", 4, [""])],
)
def test_jobs_are_dealt_in_turn(jobs, processes, shares):
    assert deal(jobs, Settings(processes=processes), STAR) == shares


def test_a_model_with_a_hook_forks_only_if_asked():
    star = replace(STAR, hooks={"order": bytes})
    assert deal("ab", Settings(), star) == ["ab"]
    assert deal("ab", Settings(processes=2), star) == ["a", "b"]


def test_one_process_reads_all_queues_of_a_table_and_of_the_parents_that_it_follows():
    def child(name, follow):
        return table(name, {"id": {}, "up": {"dimension": "region", "follow": follow}})

    dimensions = {
        "region": table("region", {"id": {}}),
        "store": child("store", "versions"),
        "depot": child("depot", "latest"),
        "person": table("person", {"id": {}}, sources=[{"queue": "leads"}]),
    }
    star = parse_model(toml({"dimensions": dimensions}), "test")
    assert sorted(bundles(star, Span())) == [["depot"], ["leads", "person"], ["region", "store"]]
    assert bundles(star, Span("leads")) == [["leads"]]


def test_joint_progress_shows_the_step_that_is_behind():
    shown = []
    joint = JointProgress(lambda *each: shown.append(each))
    joint.tell("a", "Reading", 10, 10)
    joint.tell("b", "Reading", 5, 30)
    joint.tell("a", "Mending", 1, 4)
    joint.finish("b")
    joint.tell("a", "Mending", 2, 4)
    assert shown == [("Reading", 10, 10), *[("Reading", 15, 40)] * 2, ("Mending", 2, 4)]


def test_counters_add_up_and_each_gauge_has_its_rule():
    def snapshot(queue, checked_at, inferred, is_ready):
        registry = CollectorRegistry()

        def gauge(name, value, **labels):
            own = Gauge(name, "", labels, registry=registry)
            (own.labels(**labels) if labels else own).set(value)

        Counter("starfeed_deadlocks", "", registry=registry).inc(2)
        gauge("starfeed_last_check_timestamp_seconds", checked_at, queue=queue)
        gauge("starfeed_inferred_members", inferred, table="dim_a")
        gauge("starfeed_ready", is_ready)
        gauge("process_start_time_seconds", checked_at)
        return Snapshot(Health([queue]), list(registry.collect()))

    families = merged([snapshot("a", 1, 9, 1), snapshot("b", 2, 3, 0), Snapshot(Health(["c"]))])
    assert {(s.name, *s.labels.values()): s.value for each in families for s in each.samples} == {
        ("starfeed_deadlocks_total",): 4,
        ("starfeed_last_check_timestamp_seconds", "a"): 1,
        ("starfeed_last_check_timestamp_seconds", "b"): 2,
        ("starfeed_inferred_members", "dim_a"): 3,
        ("starfeed_ready",): 0,
        ("process_start_time_seconds",): 1,
    }
