"""What it costs to mend a warehouse and one a tenth of its size."""

import time
from functools import partial

from benchmarks import checks
from benchmarks.bench import Bench
from benchmarks.tools import (
    STARFEED,
    STARFEED_COMMAND,
    WATCHED,
    peak_megabytes,
    run,
    seconds_at_work,
)
from benchmarks.trial import fresh_trial
from starfeed.model.load import builtin_text
from starfeed.sandbox.traffic import generate

_CITY = "city = { scd = 2 }"
_WRONG = builtin_text().replace(_CITY, 'city = { scd = 2, from = "town" }')
_WIDER = (
    builtin_text()
    .replace(_CITY, f'{_CITY}\nstamp = {{ scd = 1, from = "updatedat" }}')
    .replace("status = {}", 'status = {}\nstamp = { from = "orderdate" }')
)
_REPROCESSING = ("a wrong path", "nothing to mend", "a new column in every record")


def run_mending(bench: Bench) -> None:
    sizes = {f"{size:,} messages": size for size in (bench.size // 10, bench.size)}
    bench.measure({name: partial(_figures, bench, size) for name, size in sizes.items()})
    small, large = sizes
    for case in _REPROCESSING:
        for size in sizes:
            bench.compare(
                f"{size}: reprocess, {case}, a second", f"{size}: worker, a second", at_least=1
            )
        bench.compare(*(f"{size}: reprocess, {case}, MB" for size in (large, small)), at_most=1.1)
    for name, growth in (("erase", 1.5), ("retract a batch", 1.5), ("prune", 11)):
        bench.compare(f"{large}: {name}, s", f"{small}: {name}, s", at_most=growth)


def _figures(bench: Bench, size: int) -> dict[str, float]:
    messages, figures = list(generate(size, bench.seed)), {}
    with fresh_trial(bench.servers, STARFEED, model=_WRONG) as trial:

        def timed(*arguments: object) -> tuple[float, float]:
            trial.cursor.execute("CHECKPOINT")
            start = time.perf_counter()
            log = run((*WATCHED, STARFEED_COMMAND, *map(str, arguments)), trial.settings)
            return time.perf_counter() - start, peak_megabytes(log)

        figures["worker, a second"] = size / seconds_at_work(trial.drain(messages))
        for case, text in zip(_REPROCESSING, (builtin_text(), builtin_text(), _WIDER), strict=True):
            trial.use_model(text)
            timed("migrate")
            seconds, figures[f"reprocess, {case}, MB"] = timed("reprocess")
            figures[f"reprocess, {case}, a second"] = size / seconds
        checks.count(trial.cursor, "dim_customer WHERE city IS NULL OR stamp IS NULL", 0)
        checks.count(trial.cursor, "fact_order_line WHERE stamp IS NULL", 0)
        trial.cursor.execute(
            "SELECT min(batch_id) FROM etl.batch WHERE source = 'customer' AND messages = 2000"
        )
        figures["retract a batch, s"], _ = timed("retract", "--batch", *trial.cursor.fetchone())
        checks.count(trial.cursor, "etl.retracted", 2000)
        figures["undo, s"], _ = timed("retract", "--undo", 1)
        figures["erase, s"], _ = timed("erase", "customer", 1)
        figures["prune, s"], figures["prune, MB"] = timed("prune", "--before", "0s")
        run((STARFEED_COMMAND, "verify"), trial.settings)  # which exits 1 on a finding
    return figures
