"""The tools that are timed, and the one way in which all of them are run and timed."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from tempfile import NamedTemporaryFile

from psycopg2.extensions import cursor as Cursor

from benchmarks import checks
from benchmarks.errors import InvalidRun
from benchmarks.expected import Star

Command = tuple[str, ...]
Check = Callable[[Cursor, Star], None]

ROOT = Path(__file__).parent.parent
STARFEED_COMMAND = str(Path(sys.executable).with_name("starfeed"))
PEERS_PYTHON = str(ROOT / ".venv-peers" / "bin" / "python")

_NO_TELEMETRY = {"DO_NOT_TRACK": "1", "RUNTIME__DLTHUB_TELEMETRY": "false"}


@dataclass(frozen=True)
class Tool:
    """Programs that take starfeed's settings from their environment.

    Those that consume write JSON lines to standard error, each with a `timestamp`: the event
    `consuming` as they start on a queue, and `committed` after each commit.
    """

    drain: tuple[Command, ...]  # side by side, until the queues are empty
    follow: Command = ()  # until interrupted; `committed` has a `queue` and a count of `messages`
    load: Command = ()  # followed by a table, then --file or --query
    set_up: tuple[Command, ...] = ()
    checks: tuple[Check, ...] = ()
    queue_type: str = "quorum"
    round_trip_seconds: float = 0  # added between it and the database
    is_snapshot: bool = False  # keeps only a member's last change in a batch, and keys no facts


def _peer(python: str, module: str, **traits: object) -> Tool:
    command = (python, "-m", f"benchmarks.peers.{module}")
    return Tool(((*command, "drain"),), (*command, "follow"), (*command, "load"), **traits)


_RUN = (STARFEED_COMMAND, "run")
_SNAPSHOTS = {"checks": (checks.type_2_columns, checks.facts_without_keys), "is_snapshot": True}

STARFEED = Tool(
    drain=((*_RUN, "--drain"),),
    follow=_RUN,
    load=(STARFEED_COMMAND, "load"),
    set_up=((STARFEED_COMMAND, "migrate"),),
    checks=(checks.dimensions, checks.facts_as_of),
)
# The log of a command that follows this ends with a `peak memory` event.
WATCHED = (sys.executable, "-m", "benchmarks.peak_memory")
STARFEED_ON_STREAMS = replace(STARFEED, queue_type="stream")
STARFEED_IN_ONE_PROCESS = replace(STARFEED, drain=((*_RUN, "--drain", "--processes", "1"),))
_RELEASE_COMMAND = str(ROOT / ".venv-0.1" / "bin" / "starfeed")
RELEASE = replace(
    STARFEED,
    drain=((_RELEASE_COMMAND, "run", "--drain"),),
    follow=(_RELEASE_COMMAND, "run"),
    set_up=((_RELEASE_COMMAND, "migrate"),),
)
PYGRAMETL = _peer(
    sys.executable, "pygrametl_worker", checks=(checks.dimensions, checks.facts_of_any_version)
)
DLT = _peer(PEERS_PYTHON, "dlt_worker", **_SNAPSHOTS)
DBT = _peer(PEERS_PYTHON, "dbt_worker", **_SNAPSHOTS)
SQL = _peer(sys.executable, "sql_worker", set_up=STARFEED.set_up, checks=STARFEED.checks)
BARE = _peer(sys.executable, "bare_consumer")
PEERS = {"pygrametl": PYGRAMETL, "dlt": DLT, "dbt": DBT, "plain SQL": SQL}


def watched(tool: Tool) -> Tool:
    return replace(tool, drain=((*WATCHED, *tool.drain[0]),))


@contextmanager
def started(
    command: Command, settings: Mapping[str, str]
) -> Iterator[tuple[subprocess.Popen, Path]]:
    """A process with no starfeed setting but these, and the file that its output goes to."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("STARFEED_")}
    environment = {**inherited, **_NO_TELEMETRY, "PGTZ": "UTC", **settings}
    with (
        NamedTemporaryFile() as log,
        subprocess.Popen(command, env=environment, cwd=ROOT, stdout=log, stderr=log) as process,
    ):
        try:
            yield process, Path(log.name)
        finally:
            process.kill()


def failure(process: subprocess.Popen, log: Path) -> InvalidRun:
    command = " ".join(process.args)
    return InvalidRun(f"`{command}` exited with {process.returncode}\n{log.read_text()[-4000:]}")


def run_together(commands: Sequence[Command], settings: Mapping[str, str]) -> str:
    """Run commands side by side to their end, and return their logs."""
    with ExitStack() as stack:
        running = [stack.enter_context(started(command, settings)) for command in commands]
        for process, log in running:
            if process.wait():
                raise failure(process, log)
        return "".join(log.read_text() for _, log in running)


def run(command: Command, settings: Mapping[str, str]) -> str:
    return run_together([command], settings)


def events(log: str, event: str) -> list[dict]:
    whole = (line for line in log.splitlines() if line.startswith("{") and line.endswith("}"))
    return [line for line in map(json.loads, whole) if line["event"] == event]


def seconds_at_work(log: str) -> float:
    """From the first consume to the last commit, which leaves out start-up and shutdown."""

    def times(event: str) -> list[datetime]:
        found = [datetime.fromisoformat(line["timestamp"]) for line in events(log, event)]
        if not found:
            raise InvalidRun(f"the log has no `{event}` event")
        return found

    return (max(times("committed")) - min(times("consuming"))).total_seconds()


def peak_megabytes(log: str) -> float:
    (peak,) = events(log, "peak memory")
    return peak["bytes"] / 1e6
