"""The bytes that a message takes in the warehouse, before and after `prune`."""

from benchmarks.bench import Bench
from benchmarks.tools import STARFEED, STARFEED_COMMAND
from benchmarks.tools import run as run_command
from benchmarks.trial import Trial, fresh_trial
from starfeed.sandbox.traffic import generate

_BYTES = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
            WHERE relkind = 'r' AND relnamespace = %s::regnamespace AND relname LIKE %s"""


def _sizes(trial: Trial, size: int, when: str) -> dict[str, float]:
    figures = {}
    for name, *where in (("star", "dw", "%"), ("etl", "etl", "%"), ("kept", "etl", "message_b%")):
        trial.cursor.execute(_BYTES, where)
        figures[f"{name}{when}, bytes a message"] = float(trial.cursor.fetchone()[0]) / size
    return figures


def run(bench: Bench) -> None:
    def figures() -> dict[str, float]:
        with fresh_trial(bench.servers, STARFEED) as trial:
            trial.drain(list(generate(bench.size, bench.seed)))
            before = _sizes(trial, bench.size, "")
            run_command((STARFEED_COMMAND, "prune", "--before", "0s"), trial.settings)
            trial.cursor.execute("VACUUM FULL")  # so that the files show what is free
            return before | _sizes(trial, bench.size, " after prune")

    bench.measure({"mixed workload": figures})
