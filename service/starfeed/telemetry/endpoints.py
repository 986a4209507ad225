"""Metrics and health of all a worker's processes. They are served from a thread, so that a stuck
loop shows.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import REGISTRY, CollectorRegistry, Metric, make_wsgi_app
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from starfeed.telemetry.health import Health

_CHECKS = {"/healthz": Health.stuck, "/readyz": Health.unready}
# How the values that several processes have for one gauge become one. By default, the first counts.
_GAUGES: dict[str, Callable[[list[float]], float]] = {
    "process_resident_memory_bytes": sum,
    "process_virtual_memory_bytes": sum,
    "process_open_fds": sum,
}
# Each process reads these from the database, so the one that did so last is right.
_OF_TABLES = ("starfeed_inferred_members", "starfeed_waiting_facts")
_LAST_CHECK = "starfeed_last_check_timestamp_seconds"


@dataclass
class Snapshot:
    """What one process says of itself."""

    health: Health
    metrics: list[Metric] = field(default_factory=list)

    @classmethod
    def now(cls, health: Health) -> "Snapshot":
        return cls(health, list(REGISTRY.collect()))

    def checked_at(self) -> float:
        checks = (each for each in self.metrics if each.name == _LAST_CHECK)
        return max((sample.value for each in checks for sample in each.samples), default=0)


def merged(snapshots: Sequence[Snapshot]) -> Iterator[Metric]:
    """As if one process had done all the work."""
    freshest = max(snapshots, key=Snapshot.checked_at)
    # Judged here, so that a process which has stopped answering isn't ready for ever.
    is_ready = not any(each.health.unready() for each in snapshots)
    gauges = _GAUGES | {"starfeed_ready": lambda _: float(is_ready)}
    families: dict[str, list[Metric]] = {}
    for snapshot in snapshots:
        for family in snapshot.metrics:
            if snapshot is freshest or family.name not in _OF_TABLES:
                families.setdefault(family.name, []).append(family)
    for name, parts in families.items():
        series: dict[object, list[Sample]] = {}
        for sample in (sample for part in parts for sample in part.samples):
            series.setdefault((sample.name, *sample.labels.items()), []).append(sample)
        whole = Metric(name, parts[0].documentation, parts[0].type)
        combined = gauges.get(name, _first) if whole.type == "gauge" else sum
        for same in series.values():
            whole.samples.append(same[0]._replace(value=combined([each.value for each in same])))
        yield whole


def _first(values: list[float]) -> float:
    return values[0]


def endpoints(snapshots: Callable[[], Sequence[Snapshot]]) -> WSGIApplication:
    class Everything(Collector):
        def collect(self) -> Iterator[Metric]:
            return merged(snapshots())

    registry = CollectorRegistry(auto_describe=True)  # so that a scrape may ask for some by name
    registry.register(Everything())
    metrics: WSGIApplication = make_wsgi_app(registry)

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            return metrics(environ, start_response)
        status, lines = "404 Not Found", ["try /metrics, /healthz or /readyz"]
        if check := _CHECKS.get(path):
            lines = [line for each in snapshots() for line in check(each.health)]
            status = "503 Service Unavailable" if lines else "200 OK"
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [("\n".join(lines or ["ok"]) + "\n").encode()]

    return application
