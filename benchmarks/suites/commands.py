"""Each of the other commands on a warehouse, and on one a tenth of its size. Times are whole."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import checks
from benchmarks.bench import Bench
from benchmarks.errors import InvalidRun
from benchmarks.expected import Star, expected_star
from benchmarks.tools import STARFEED, STARFEED_COMMAND, run_together
from benchmarks.trial import fresh_trial
from benchmarks.workloads import envelope, only
from starfeed.model.load import builtin_text
from starfeed.sandbox.traffic import generate

# How much longer each may take at ten times the size. The others have the same job at any size.
_GROWTH = dict.fromkeys(
    ("publish", "rejects replay", "verify", "init --from", "migrate rebuild"), 10
)
_FLAT = 1.5


def run(bench: Bench) -> None:
    cases = {
        f"{size:,} messages": partial(
            _seconds, bench, size, expected_star(list(generate(size, bench.seed)))
        )
        for size in (bench.size // 10, bench.size)
    }
    bench.measure(cases)
    small, large = cases
    for name in [name for name in bench.figures if name.startswith(large)]:
        command = name.partition(": ")[2]
        bench.compare(name, f"{small}: {command}", at_most=_GROWTH.get(command, _FLAT))


def _seconds(bench: Bench, size: int, star: Star) -> dict[str, float]:
    seconds = {}
    with fresh_trial(bench.servers, STARFEED) as trial, TemporaryDirectory() as folder:

        def time(name: str, *arguments: object) -> None:
            seconds[name] = trial.wall_seconds((STARFEED_COMMAND, *map(str, arguments)))

        time("publish", "publish", "--generate", size, "--seed", bench.seed)
        # Orders are deeper than this, so every one is rejected and can be replayed.
        run_together(STARFEED.drain, trial.settings | {"STARFEED_MAX_DEPTH": "2"})
        orders = {line["order_id"] for line in star.fact_order_line}
        checks.count(trial.cursor, "etl.reject", len(orders))
        time("rejects replay", "rejects", "replay", "--all")
        trial.check(star)

        time("verify", "verify")
        time("status", "status")
        time("history", "history", "customer", 1)
        time("start-up, --version", "--version")
        time("start-up, run --drain on empty queues", "run", "--drain")
        time("erase", "erase", "customer", 1)
        checks.count(trial.cursor, "dim_customer WHERE customer_id = 1 AND city IS NOT NULL", 0)

        sample = Path(folder, "orders.xml")
        sample.write_bytes(envelope(only(list(generate(size // 10, bench.seed)), "order")))
        time("init --from", "init", Path(folder, "draft.toml"), "--from", sample)

        model = Path(folder, "model.toml")
        model.write_text(builtin_text().replace("surname = { scd = 1", "surname = { scd = 2"))
        time("migrate rebuild", "migrate", "--model", model)
        trial.cursor.execute("SELECT count(*) FROM dim_customer")
        if trial.cursor.fetchone()[0] <= len(star.dim_customer):
            raise InvalidRun("the rebuild made no versions for changes of surname")
    return seconds
