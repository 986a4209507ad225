"""The worker's peak resident memory on a backlog, and on one a tenth of its size."""

from functools import partial

from benchmarks import checks
from benchmarks.bench import Bench
from benchmarks.tools import STARFEED_WATCHED, peak_megabytes
from benchmarks.trial import fresh_trial
from starfeed.sandbox.traffic import generate


def run(bench: Bench) -> None:
    sizes = {f"backlog of {size:,}": size for size in (bench.size // 10, bench.size)}
    bench.measure({name: partial(_megabytes, bench, size) for name, size in sizes.items()})
    for name in bench.figures:
        bench.note(f"{name}, MB", bench.median(name), at_most=250)
    small, large = sizes
    bench.compare(large, small, at_most=1.1)


def _megabytes(bench: Bench, size: int) -> float:
    messages = list(generate(size, bench.seed))
    with fresh_trial(bench.servers, STARFEED_WATCHED) as trial:
        peak = peak_megabytes(trial.drain(messages))
        # Counts only: to work out every row of a million messages takes longer than to load them.
        lines = sum(body.count(b"<line>") for _, body in messages)
        checks.count(trial.cursor, "fact_order_line", lines)
        checks.count(trial.cursor, "etl.change", size)
        checks.count(trial.cursor, "dim_customer WHERE is_current AND NOT is_inferred", size // 3)
    return peak
