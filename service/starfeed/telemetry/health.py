"""Liveness and readiness, served with the metrics from a thread so that a stuck loop shows."""

import time
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import make_wsgi_app

# Every wait in a queue's loop, through outages and long statements too, is shorter than this.
_STUCK_SECONDS = 120


class Health:
    def __init__(self, queues: Iterable[str]) -> None:
        self._beats = dict.fromkeys(queues, time.monotonic())
        self._problems: dict[str, str | None] = dict.fromkeys(self._beats, "starting")

    def beat(self, queue: str) -> None:
        self._beats[queue] = time.monotonic()

    def report(self, queue: str, problem: str | None) -> None:
        self._problems[queue] = problem
        self.beat(queue)

    def finish(self, queue: str) -> None:
        self._beats[queue] = float("inf")

    def stuck(self) -> list[str]:
        oldest = time.monotonic() - _STUCK_SECONDS
        return [f"{queue}: no progress" for queue, beat in self._beats.items() if beat < oldest]

    def unready(self) -> list[str]:
        problems = [f"{queue}: {problem}" for queue, problem in self._problems.items() if problem]
        return problems + self.stuck()


def endpoints(health: Health) -> WSGIApplication:
    metrics: WSGIApplication = make_wsgi_app()
    checks = {"/healthz": health.stuck, "/readyz": health.unready}

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            return metrics(environ, start_response)
        status, lines = "404 Not Found", ["try /metrics, /healthz or /readyz"]
        if path in checks:
            lines = checks[path]()
            status = "503 Service Unavailable" if lines else "200 OK"
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [("\n".join(lines or ["ok"]) + "\n").encode()]

    return application
