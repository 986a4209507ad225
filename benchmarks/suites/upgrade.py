"""`migrate` on a warehouse that release 0.1 wrote, and on one a tenth of its size."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import psutil

from benchmarks import checks
from benchmarks.bench import Bench
from benchmarks.suites.big import fill, scattered
from benchmarks.tools import RELEASE, STARFEED_COMMAND, WATCHED, peak_megabytes
from benchmarks.tools import run as run_command
from benchmarks.trial import Trial, fresh_trial
from starfeed.sandbox.traffic import generate

_SESSIONS = """SELECT pid FROM pg_stat_activity
               WHERE datname = current_database() AND application_name LIKE 'starfeed%'"""


def run(bench: Bench) -> None:
    sizes = {f"{size:,} fact rows": size for size in (bench.size // 10, bench.size)}
    bench.measure({name: partial(_upgrade, bench, size) for name, size in sizes.items()})
    small, large = sizes
    bench.compare(f"{large}: seconds", f"{small}: seconds", at_most=12)
    bench.compare(f"{large}: MB, starfeed", f"{small}: MB, starfeed", at_most=1.1)


def _upgrade(bench: Bench, rows: int) -> dict[str, float]:
    members = rows // 10
    with fresh_trial(bench.servers, RELEASE) as trial, ThreadPoolExecutor() as pool:
        fill(trial, scattered(list(generate(1000, bench.seed)), members, 1), members)
        start, server = time.perf_counter(), 0.0
        migrating = pool.submit(
            run_command, (*WATCHED, STARFEED_COMMAND, "migrate"), trial.settings
        )
        while not migrating.done():
            server = max(server, _server_megabytes(trial))
            time.sleep(0.2)
        seconds = time.perf_counter() - start
        figures = {"seconds": seconds, "MB, starfeed": peak_megabytes(migrating.result())}
        checks.count(trial.cursor, "etl.change WHERE table_name = 'fact_order_line'", rows // 2 + 1)
        verifying = trial.wall_seconds((STARFEED_COMMAND, "verify"))
        return figures | {"MB, PostgreSQL's session": server, "seconds to verify": verifying}


def _server_megabytes(trial: Trial) -> float:
    """Without the buffers that all sessions share."""
    trial.cursor.execute(_SESSIONS)
    total = 0
    for (pid,) in trial.cursor.fetchall():
        with suppress(psutil.NoSuchProcess):
            memory = psutil.Process(pid).memory_info()
            total += memory.rss - memory.shared
    return total / 1e6
