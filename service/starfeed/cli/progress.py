"""Shows how far a long command has come: a bar on a terminal, or else a line now and then."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from starfeed.cli.output import warn
from starfeed.operations.progress import Progress

_LINE_SECONDS = 10


class _Meter:
    def __init__(self) -> None:
        self._what, self._began = "", time.monotonic()

    def describe(self, what: str, done: int, total: int | None) -> str:
        now = time.monotonic()
        if what != self._what:
            self._what, self._began, self._first = what, now, done
        counted = f": {done:,}" + (f" of {total:,}" if total else "") if done else ""
        rate = (done - self._first) / (now - self._began) if now > self._began else 0
        return what + counted + (f", {rate:,.0f} a second" if rate else "")


@contextmanager
def progress() -> Iterator[Progress]:
    meter, due = _Meter(), time.monotonic() + _LINE_SECONDS

    def write_line(what: str, done: int, total: int | None) -> None:
        nonlocal due
        text = meter.describe(what, done, total)
        if time.monotonic() >= due:
            due = time.monotonic() + _LINE_SECONDS
            warn(text)

    if not sys.stderr.isatty():
        yield write_line
        return
    from rich.console import Console
    from rich.progress import BarColumn
    from rich.progress import Progress as Bar

    with Bar(
        BarColumn(), "{task.description}", console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda what, done, total: bar.update(
            task, description=meter.describe(what, done, total), total=total, completed=done
        )
