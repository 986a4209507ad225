"""The tools that are timed, and the one way in which all of them are run and timed."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from psycopg2.extensions import cursor as Cursor

from benchmarks import checks
from benchmarks.errors import InvalidRun
from benchmarks.expected import Star

Command = tuple[str, ...]


@dataclass(frozen=True)
class Tool:
    """A program that drains the queues, given starfeed's settings in its environment.

    It writes JSON lines to standard error, each with a `timestamp`: the event `consuming` as it
    starts on a queue, and `committed` after each commit.
    """

    package: str
    does: str
    drain: Command
    set_up: tuple[Command, ...] = ()
    checks: tuple[Callable[[Cursor, Star], None], ...] = ()


_STARFEED = str(Path(sys.executable).with_name("starfeed"))

TOOLS = {
    "starfeed": Tool(
        package="starfeed",
        does="versions, facts keyed as of their date",
        set_up=((_STARFEED, "migrate"),),
        drain=(_STARFEED, "run", "--drain"),
        checks=(checks.dimensions, checks.facts_as_of),
    ),
    "pygrametl": Tool(
        package="pygrametl",
        does="versions, facts keyed to the newest",
        drain=(sys.executable, "-m", "benchmarks.peers.pygrametl_worker"),
        checks=(checks.dimensions, checks.facts_of_any_version),
    ),
    "bare": Tool(
        package="aio-pika",
        does="consume and acknowledge only",
        drain=(sys.executable, "-m", "benchmarks.peers.bare_consumer"),
    ),
}


def run(command: Command, settings: Mapping[str, str]) -> str:
    """Run a command to its end, with no starfeed setting but these, and return its log."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("STARFEED_")}
    process = subprocess.run(
        command, env={**inherited, **settings}, capture_output=True, text=True, check=False
    )
    if process.returncode:
        raise InvalidRun(
            f"`{' '.join(command)}` exited with {process.returncode}\n{process.stderr[-4000:]}"
        )
    return process.stderr


def seconds_at_work(log: str) -> float:
    """From the first consume to the last commit, which leaves out start-up and shutdown."""
    lines = [json.loads(line) for line in log.splitlines() if line.startswith("{")]

    def times(event: str) -> list[datetime]:
        found = [datetime.fromisoformat(e["timestamp"]) for e in lines if e["event"] == event]
        if not found:
            raise InvalidRun(f"the log has no `{event}` event")
        return found

    return (max(times("committed")) - min(times("consuming"))).total_seconds()
