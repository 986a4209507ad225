"""How work is dealt out to processes, and how their reports are put together."""

from dataclasses import replace

import pytest
from prometheus_client import CollectorRegistry, Counter, Gauge

from starfeed.model.load import builtin_text, parse_model
from starfeed.operations.mend.bundles import bundles
from starfeed.operations.progress import JointProgress
from starfeed.processes import deal, processes_for
from starfeed.settings import Settings
from starfeed.telemetry.endpoints import Snapshot, merged
from starfeed.telemetry.health import Health
from tests.support.models import table, toml

STAR = parse_model(builtin_text(), "test")


def test_jobs_are_dealt_in_turn():
    assert (deal("abcde", 2), deal("a", 2)) == (["ace", "bd"], ["a", ""])


@pytest.mark.parametrize(
    ("jobs", "asked", "cores", "limit", "hooks", "count"),
    [
        (3, None, 2, "max 100000", {}, 3),
        (9, None, 2, None, {}, 4),
        (9, 6, 1, "50000 100000", {"order": bytes}, 6),
        (0, 2, 2, None, {}, 1),
        (3, None, 1, None, {}, 1),
        (3, None, 64, "100000 100000", {}, 1),
        (3, None, 64, "150000 100000", {}, 3),
        (3, None, 2, None, {"order": bytes}, 1),
    ],
)
def test_how_many_processes(monkeypatch, tmp_path, jobs, asked, cores, limit, hooks, count):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(cores))
    monkeypatch.setattr("starfeed.processes._CPU_LIMIT", tmp_path / "cpu.max")
    if limit:
        (tmp_path / "cpu.max").write_text(limit)
    assert processes_for(jobs, Settings(processes=asked), replace(STAR, hooks=hooks)) == count


def test_one_process_reads_all_queues_of_a_table_and_of_the_parents_that_it_follows():
    def child(name, parent, follow):
        return table(name, {"id": {}, "up": {"dimension": parent, "follow": follow}})

    dimensions = {
        "country": table("country", {"id": {}}),
        "region": child("region", "country", "versions"),
        "store": child("store", "region", "versions"),
        "depot": child("depot", "region", "latest"),
        "person": table("person", {"id": {}}, sources=[{"queue": "leads"}]),
    }
    del dimensions["region"]["queue"]
    star = parse_model(toml({"dimensions": dimensions}), "test")
    assert sorted(bundles(star, [])) == [["country", "store"], ["depot"], ["leads", "person"]]
    earlier = [("depot", "dim_person"), ("store", "dim_gone"), ("gone", "dim_store")]
    assert sorted(bundles(star, earlier)) == [["country", "store"], ["depot", "leads", "person"]]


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
    def snapshot(queue, checked_at, inferred):
        registry = CollectorRegistry()

        def gauge(name, value, **labels):
            own = Gauge(name, "", labels, registry=registry)
            (own.labels(**labels) if labels else own).set(value)

        Counter("starfeed_deadlocks", "", registry=registry).inc(2)
        gauge("starfeed_last_check_timestamp_seconds", checked_at, queue=queue)
        gauge("starfeed_inferred_members", inferred, table="dim_a")
        gauge("starfeed_ready", 1)
        gauge("process_start_time_seconds", checked_at)
        return Snapshot(Health([queue]), list(registry.collect()))

    families = merged([snapshot("a", 1, 9), snapshot("b", 2, 3), Snapshot(Health(["c"]))])
    assert {(s.name, *s.labels.values()): s.value for each in families for s in each.samples} == {
        ("starfeed_deadlocks_total",): 4,
        ("starfeed_last_check_timestamp_seconds", "a"): 1,
        ("starfeed_last_check_timestamp_seconds", "b"): 2,
        ("starfeed_inferred_members", "dim_a"): 3,
        ("starfeed_ready",): 0,
        ("process_start_time_seconds",): 1,
    }
