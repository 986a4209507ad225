"""Peak resident memory of the worker and of `load`, on a job and on one a tenth of its size."""

from functools import partial

from benchmarks import checks
from benchmarks.bench import Bench
from benchmarks.extracts import Extract
from benchmarks.tools import (
    RELEASE,
    STARFEED,
    STARFEED_IN_ONE_PROCESS,
    WATCHED,
    Tool,
    peak_megabytes,
    watched,
)
from benchmarks.tools import run as run_command
from benchmarks.trial import fresh_trial
from benchmarks.workloads import only
from starfeed.sandbox.traffic import generate


def run(bench: Bench) -> None:
    sizes = bench.size // 10, bench.size
    workers = {"backlog": STARFEED, "one process": STARFEED_IN_ONE_PROCESS, "0.1": RELEASE}
    jobs = {name: partial(_megabytes, tool) for name, tool in workers.items()}
    jobs |= {f"load of {kind}": partial(_loading, kind) for kind in ("CSV", "XML", "query")}
    for name, job in jobs.items():
        small, large = cases = {f"{name}, {size:,}": partial(job, bench, size) for size in sizes}
        bench.measure(cases)
        bench.compare(large, small, at_most=1.1)
        for case in cases.keys() & bench.figures:
            # Only the default worker has several processes, whose shared pages count in each.
            bench.note(f"{case}, MB", bench.median(case), at_most=400 if name == "backlog" else 250)


def _loading(source: str, bench: Bench, size: int) -> float:
    customers = only(list(generate(2 * size, bench.seed)), "customer")
    with fresh_trial(bench.servers, STARFEED, None) as trial:
        options = Extract(trial.folder / "customers", customers).options(source, trial.cursor)
        log = run_command((*WATCHED, *STARFEED.load, "customer", *options), trial.settings)
        checks.count(trial.cursor, "etl.change", len(customers))
    return peak_megabytes(log)


def _megabytes(tool: Tool, bench: Bench, size: int) -> float:
    messages = list(generate(size, bench.seed))
    with fresh_trial(bench.servers, watched(tool)) as trial:
        peak = peak_megabytes(trial.drain(messages))
        # Counts only: to work out every row of a million messages takes longer than to load them.
        lines = sum(body.count(b"<line>") for _, body in messages)
        checks.count(trial.cursor, "fact_order_line", lines)
        if tool is not RELEASE:  # which logs no facts
            checks.count(trial.cursor, "etl.change", size)
        checks.count(trial.cursor, "dim_customer WHERE is_current AND NOT is_inferred", size // 3)
    return peak
