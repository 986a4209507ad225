"""The mixed workload's records in bulk: 100 to a message, and loaded from files and a query."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import Bench
from benchmarks.errors import InvalidRun
from benchmarks.expected import Star, expected_star
from benchmarks.extracts import Extract
from benchmarks.queues import Messages
from benchmarks.tools import DBT, PYGRAMETL, SQL, STARFEED, Tool
from benchmarks.trial import drain_seconds, fresh_trial
from benchmarks.workloads import bundled, last_of_each_batch, only
from starfeed.sandbox.traffic import generate

_RECORDS_A_MESSAGE = 100
_PEER_BATCH = 20_000  # records
_BUNDLES = f"{_RECORDS_A_MESSAGE} records a message"
_SOURCES = ("CSV", "XML", "query")


def run(bench: Bench) -> None:
    messages = list(generate(bench.size, bench.seed))
    products, customers, orders = (only(messages, q) for q in ("product", "customer", "order"))
    bundles, whole = bundled(messages, _RECORDS_A_MESSAGE), expected_star(messages)

    def drain(tool: Tool, star: Star, batch_size: int | None) -> float:
        seconds = drain_seconds(bench.servers, tool, star, bundles, batch_size=batch_size)
        return len(messages) / seconds

    def snapshots(*backlogs: Messages) -> Star:
        return expected_star([m for b in backlogs for m in last_of_each_batch(b, _PEER_BATCH)])

    bundles_a_batch = _PEER_BATCH // _RECORDS_A_MESSAGE
    cases = {
        f"{_BUNDLES}, starfeed": partial(drain, STARFEED, whole, None),
        f"{_BUNDLES}, pygrametl": partial(drain, PYGRAMETL, whole, bundles_a_batch),
        f"{_BUNDLES}, dbt": partial(drain, DBT, snapshots(messages), bundles_a_batch),
        f"{_BUNDLES}, plain SQL": partial(drain, SQL, whole, bundles_a_batch),
    }
    with TemporaryDirectory() as folder:
        parts = (products, customers[:1], customers[1:], orders[:1], orders[1:])
        extracts = [Extract(Path(folder, f"part_{n}"), part) for n, part in enumerate(parts)]

        def load(tool: Tool, star: Star, source: str) -> float:
            records = len(customers[1:]) + len(orders[1:])
            return records / _load_seconds(bench, tool, star, source, extracts)

        for source in _SOURCES:
            cases[f"{source}, starfeed"] = partial(load, STARFEED, whole, source)
            cases[f"{source}, pygrametl"] = partial(load, PYGRAMETL, whole, source)
        # dbt reads no source itself. CSV is its quickest, since COPY takes that as it is.
        cases["CSV, dbt"] = partial(load, DBT, snapshots(*parts), "CSV")
        cases["CSV, plain SQL"] = partial(load, SQL, whole, "CSV")
        bench.measure(cases)
    bench.compare(f"{_BUNDLES}, starfeed", f"{_BUNDLES}, dbt", at_least=1.2)
    bench.compare("CSV, starfeed", "CSV, plain SQL", at_least=1)
    for source in ("XML", "query"):
        bench.compare(f"{source}, starfeed", f"{source}, pygrametl", at_least=4)


def _load_seconds(
    bench: Bench, tool: Tool, star: Star, source: str, extracts: list[Extract]
) -> float:
    """Each table's command is timed on its first record, which is start-up, then on the rest."""
    is_ours = tool is STARFEED
    with fresh_trial(bench.servers, tool, None if is_ours else _PEER_BATCH) as trial:
        times = []
        for extract in extracts:
            table = "order_line" if is_ours and extract.queue == "order" else extract.queue
            options = extract.options(source, trial.cursor)
            trial.cursor.execute("CHECKPOINT")
            times.append(trial.wall_seconds((*tool.load, table, *options)))
        trial.check(star)
    _, first_customer, customers, first_order, orders = times
    seconds = customers - first_customer + orders - first_order
    if seconds <= 0:
        raise InvalidRun("the load was too short to tell from start-up; raise --size")
    return seconds
