"""Liveness and readiness of one process's queues."""

import time
from collections.abc import Iterable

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
