"""One disordered stream through every tool, counting the mistakes that each is left with.

The stream has late and repeated changes, several changes to a member in one batch, and orders ahead
of their customers. It comes in waves, each drained before the next, so that what is early stays so.

Only type 2 columns count, since dlt and dbt have no type 1. A fact is wrongly keyed if its version
has other values than the one in force on its date. dlt and dbt key no facts, so theirs are joined
by date, as a query would.
"""

from collections import Counter
from dataclasses import replace
from functools import partial

from benchmarks.bench import Bench
from benchmarks.checks import CUSTOMER_TYPE_2, SPAN, facts_without_keys
from benchmarks.expected import Star, expected_star
from benchmarks.queues import Messages
from benchmarks.tools import PEERS, PYGRAMETL, STARFEED, Tool
from benchmarks.trial import fresh_trial
from benchmarks.workloads import with_early_orders, with_late_changes, with_repeats
from starfeed.sandbox.traffic import generate

_WAVES = 4
_VERSION = ("customer_id", *SPAN, *CUSTOMER_TYPE_2)
_VALUES = ", ".join(CUSTOMER_TYPE_2)
_BY_KEY = f"""
    SELECT order_id, line_number, {_VALUES}
    FROM fact_order_line LEFT JOIN dim_customer USING (customer_key)"""
# The latest version that starts by the order's date, or else the first.
_BY_DATE = f"""
    SELECT DISTINCT ON (order_id, line_number) order_id, line_number, {_VALUES}
    FROM fact_order_line LEFT JOIN dim_customer USING (customer_id)
    ORDER BY order_id, line_number, valid_from > order_date,
        abs(extract(epoch FROM valid_from - order_date))"""


def run(bench: Bench) -> None:
    stream = list(generate(bench.size, bench.seed))
    star = expected_star(stream)
    stream = with_late_changes(stream, 0.2, bench.seed)
    stream = with_repeats(with_early_orders(stream, 0.2, bench.seed), 0.05, bench.seed)
    careful = replace(PYGRAMETL, drain=((*PYGRAMETL.drain[0], "--as-of"),))
    tools = {"starfeed": STARFEED, **PEERS, "pygrametl": careful}
    del tools["plain SQL"]  # A late change stops it, with two current versions of one member.
    bench.measure({n: partial(_mistakes, bench, tool, stream, star) for n, tool in tools.items()})
    bench.note("customer versions that there should be", len(star.dim_customer))
    bench.note("fact rows that there should be", len(star.fact_order_line))
    for name in bench.figures:
        if name.startswith("starfeed"):
            bench.note(name, max(bench.figures[name]), at_most=0)


def _mistakes(bench: Bench, tool: Tool, stream: Messages, star: Star) -> dict[str, float]:
    with fresh_trial(bench.servers, replace(tool, checks=(facts_without_keys,))) as trial:
        for wave in range(_WAVES):
            trial.drain(stream[wave * len(stream) // _WAVES : (wave + 1) * len(stream) // _WAVES])
        trial.check(star)
        trial.cursor.execute(f"SELECT {', '.join(_VERSION)} FROM dim_customer")
        loaded = Counter(trial.cursor)
        trial.cursor.execute(_BY_DATE if tool.is_snapshot else _BY_KEY)
        facts = Counter(trial.cursor)
    right = Counter(tuple(row[column] for column in _VERSION) for row in star.dim_customer)
    values = {(member, start): rest for member, start, _, *rest in right}
    right_facts = Counter(
        (f["order_id"], f["line_number"], *values[f["customer_id"], f["customer_valid_from"]])
        for f in star.fact_order_line
    )
    return {
        "wrong versions": (loaded - right).total(),
        "missing versions": (right - loaded).total(),
        "wrongly keyed facts": (facts - right_facts).total(),
    }
