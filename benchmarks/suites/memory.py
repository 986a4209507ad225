"""The worker's peak resident memory on a backlog, and on one a tenth of its size."""

import sys
from dataclasses import replace
from functools import partial

from benchmarks import checks
from benchmarks.bench import Bench
from benchmarks.tools import STARFEED, events
from benchmarks.trial import fresh_trial
from benchmarks.workloads import only
from starfeed.sandbox.traffic import generate

_WATCHED = replace(
    STARFEED, drain=((sys.executable, "-m", "benchmarks.peak_memory", *STARFEED.drain[0]),)
)


def run(bench: Bench) -> None:
    sizes = {f"backlog of {size:,}": size for size in (bench.size // 10, bench.size)}
    bench.measure({name: partial(_megabytes, bench, size) for name, size in sizes.items()})
    for name in bench.figures:
        bench.note(f"{name}, MB", bench.median(name), at_most=250)
    small, large = sizes
    bench.compare(large, small, at_most=1.1)


def _megabytes(bench: Bench, size: int) -> float:
    messages = list(generate(size, bench.seed))
    with fresh_trial(bench.servers, _WATCHED) as trial:
        (peak,) = events(trial.drain(messages), "peak memory")
        # Counts only: to work out every row of a million messages takes longer than to load them.
        lines = sum(body.count(b"<line>") for _, body in messages)
        checks.count(trial.cursor, "fact_order_line", lines)
        checks.count(trial.cursor, "etl.change", len(only(messages, "product", "customer")))
        checks.count(trial.cursor, "dim_customer WHERE is_current AND NOT is_inferred", size // 3)
    return peak["bytes"] / 1e6
