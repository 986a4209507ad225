"""The mixed workload on a warehouse with ten fact rows a member, against an empty one.

The warehouse is filled once, as release 0.1 would have. That release is timed on it, and then it is
upgraded. Its ids leave gaps, and each run scatters new customers and orders through them: the same
work as on the empty one, but all over the indexes.
"""

import re
import sys
from itertools import count
from pathlib import Path

from benchmarks import checks
from benchmarks.bench import Bench
from benchmarks.expected import expected_star
from benchmarks.queues import Messages
from benchmarks.tools import RELEASE, STARFEED, STARFEED_COMMAND, seconds_at_work
from benchmarks.tools import run as run_command
from benchmarks.trial import Trial, drain_seconds, fresh_trial
from benchmarks.workloads import only
from starfeed.sandbox.traffic import generate

_GAP = 1000
_MOST_MESSAGES = 60_000
_MOST_MEMBERS_TO_VERIFY = 20_000
# A prime above any size, so that no two ids land on one place.
_STRIDE = 2_654_435_761

# Each index of the tables that are filled, as the statements that drop it and make it again.
_INDEXES = """
    SELECT CASE WHEN c.oid IS NULL THEN format('DROP INDEX %s', indexrelid::regclass)
           ELSE format('ALTER TABLE %s DROP CONSTRAINT %I', indrelid::regclass, conname) END,
        CASE WHEN c.oid IS NULL THEN pg_get_indexdef(indexrelid)
        ELSE format('ALTER TABLE %s ADD CONSTRAINT %I %s',
                    indrelid::regclass, conname, pg_get_constraintdef(c.oid)) END
    FROM pg_index LEFT JOIN pg_constraint c ON conindid = indexrelid
    WHERE indrelid = ANY(
        '{dw.dim_customer, dw.fact_order_line, etl.change, etl.fact_head}'::regclass[])"""

_ONE_RUN = """
    CREATE SCHEMA IF NOT EXISTS one_run;
    CREATE OR REPLACE VIEW one_run.dim_customer AS
        SELECT * FROM dw.dim_customer WHERE mod(customer_id, %(gap)s) = %(offset)s;
    CREATE OR REPLACE VIEW one_run.fact_order_line AS
        SELECT * FROM dw.fact_order_line WHERE mod(customer_id, %(gap)s) = %(offset)s;
    SET search_path = one_run, dw;
    SET enable_nestloop = off"""


def run(bench: Bench) -> None:
    members = bench.size
    messages = list(generate(min(_MOST_MESSAGES, members), bench.seed))
    offsets = count(1)
    on_empty = scattered(messages, members, next(offsets))
    empty_star = expected_star(on_empty)

    def empty() -> float:
        return len(messages) / drain_seconds(bench.servers, STARFEED, empty_star, on_empty)

    with fresh_trial(bench.servers, RELEASE) as trial:
        fill(trial, on_empty, members)

        def full() -> float:
            offset = next(offsets)
            backlog = scattered(messages, members, offset)
            seconds = seconds_at_work(trial.drain(backlog))
            trial.cursor.execute(_ONE_RUN, {"gap": _GAP, "offset": offset})
            trial.check(expected_star(backlog))
            return len(messages) / seconds

        name = f"{members:,} members, {10 * members:,} fact rows"
        bench.measure({f"{name}, 0.1": full})
        trial.tool = STARFEED
        run_command((STARFEED_COMMAND, "migrate"), trial.settings)
        # Or autovacuum would do it during the runs.
        trial.cursor.execute("VACUUM ANALYZE")
        bench.measure({"empty": empty, name: full})
        if members <= _MOST_MEMBERS_TO_VERIFY:
            run_command((STARFEED_COMMAND, "verify"), trial.settings)
    bench.compare(name, "empty", at_least=0.7)
    bench.compare(name, f"{name}, 0.1", at_least=1)


def scattered(messages: Messages, members: int, offset: int) -> Messages:
    def renumber(queue: str, body: bytes) -> bytes:
        def new_id(match: re.Match) -> bytes:
            places = 5 * members if (queue, match[1]) == ("order", b"<id>") else members
            return b"%s%d" % (match[1], int(match[2]) * _STRIDE % places * _GAP + offset)

        return re.sub(rb"(<id>|<customerid>)(\d+)", new_id, body)

    return [(queue, renumber(queue, body)) for queue, body in messages]


def fill(trial: Trial, messages: Messages, members: int) -> None:
    """In format 1, so the trial's tool is release 0.1."""
    # The products, one customer and one order.
    trial.drain(messages[: len(only(messages, "product")) + 2])
    print(f"Filling a warehouse with {members:,} members", file=sys.stderr)
    cursor = trial.cursor
    cursor.execute("SET maintenance_work_mem = '1GB'; SET work_mem = '256MB'")
    cursor.execute(_INDEXES)
    drops, makes = zip(*cursor.fetchall(), strict=True)
    rows = Path(__file__).with_name("big_fill.sql").read_text()
    cursor.execute(";".join([*drops, rows, *makes]), {"members": members, "gap": _GAP})
    cursor.execute("VACUUM ANALYZE")
    checks.count(cursor, f"fact_order_line WHERE mod(customer_id, {_GAP}) = 0", 10 * members)
