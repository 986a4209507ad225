"""Work that one message brings with it: a parent's many children, an order's many revisions."""

from functools import partial

from benchmarks import checks
from benchmarks.bench import Bench
from benchmarks.tools import (
    STARFEED_COMMAND,
    STARFEED_IN_ONE_PROCESS,
    peak_megabytes,
    seconds_at_work,
    watched,
)
from benchmarks.tools import run as run_command
from benchmarks.trial import Trial, fresh_trial

_MODEL = """
    [dimensions.customer]
    queue = "customer"
    key = ["id"]
    time = "@at"
    columns = { id = {}, city = {} }

    [dimensions.account]
    key = ["id"]
    columns = { id = {}, name = {}, customer = { dimension = "customer" } }

    [facts.sale]
    queue = "order"
    key = ["id"]
    as_of = "day"
    time = "@at"
    absent = "keep"
    columns = { id = {}, day = { type = "date" }, status = {} }
    lines = { record = "line", key = ["number"], columns = { number = {}, quantity = {} } }
"""
_CHILDREN_A_REVISION = 200


def run(bench: Bench) -> None:
    sizes = bench.size // 10, bench.size
    cases = {f"{size:,} children": partial(_parent_changes, size) for size in sizes}
    for size in (each // _CHILDREN_A_REVISION for each in sizes):
        cases[f"{size:,} revisions"] = partial(_revisions, size)
    bench.measure({name: partial(_trial, bench, name, case) for name, case in cases.items()})
    few, many, few_revisions, many_revisions = cases
    for small, large in ((few, many), (few_revisions, many_revisions)):
        for figure in [
            name.removeprefix(large) for name in bench.figures if name.startswith(large)
        ]:
            bench.compare(large + figure, small + figure, at_most=1.5 if "MB" in figure else 12)


def _trial(bench: Bench, name: str, case: partial) -> dict[str, float]:
    # A revision in a batch of its own must find its order as the one before left it.
    batch_size = 1 if "revisions" in name else 2000
    # Idle processes would hide the growth of the busy one's memory.
    with fresh_trial(bench.servers, watched(STARFEED_IN_ONE_PROCESS), batch_size, _MODEL) as trial:
        return case(trial)


def _parent_changes(children: int, trial: Trial) -> dict[str, float]:
    def move(year: int) -> str:
        body = f'<customer id="1" at="{year}-01-01T00:00Z"><city>C{year}</city></customer>'
        return trial.drain([("customer", body.encode())])

    move(2000)
    accounts = trial.folder / "accounts.csv"
    accounts.write_text("id,name,customer\n" + "".join(f"{n},A{n},1\n" for n in range(children)))
    load = (STARFEED_COMMAND, "load", "account", "--file", str(accounts), "--at", "2002-01-01")
    run_command(load, trial.settings)
    logs = {"in order": move(2010), "late": move(2001), "between": move(2005)}
    checks.count(trial.cursor, "dim_account", 3 * children)
    return _figures(logs)


def _revisions(count: int, trial: Trial) -> dict[str, float]:
    def drain(order: int, seconds: range) -> str:
        bodies = [
            f'<sale id="{order}" at="2020-01-01T{n // 3600:02}:{n // 60 % 60:02}:{n % 60:02}Z">'
            f"{'' if n else '<day>2020-01-01</day>'}<status>S{n}</status>"
            f"<line><number>{n % 10}</number><quantity>{n}</quantity></line></sale>"
            for n in seconds
        ]
        return trial.drain([("order", body.encode()) for body in bodies])

    logs = {"in order": drain(1, range(count)), "reversed": drain(2, range(count)[::-1])}
    checks.count(trial.cursor, f"fact_sale WHERE status = 'S{count - 1}'", 2 * min(10, count))
    return _figures(logs)


def _figures(logs: dict[str, str]) -> dict[str, float]:
    seconds = {f"seconds, {name}": seconds_at_work(log) for name, log in logs.items()}
    return seconds | {"MB": max(map(peak_megabytes, logs.values()))}
