"""Thirty full extracts of a dimension in which nothing changes."""

from datetime import date, timedelta
from functools import partial
from statistics import median
from uuid import NAMESPACE_OID, uuid5

from benchmarks import checks
from benchmarks.bench import Bench
from benchmarks.tools import STARFEED
from benchmarks.trial import fresh_trial

_NIGHTS = 30
_SIZE = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
           WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('dw', 'etl')"""


def run(bench: Bench) -> None:
    bench.measure({"UUID keys": partial(_figures, bench)})
    if (name := "UUID keys: bytes a member a night") in bench.figures:
        bench.note(name, bench.median(name), at_most=32)


def _figures(bench: Bench) -> dict[str, float]:
    with fresh_trial(bench.servers, STARFEED) as trial:
        path = trial.folder / "products.csv"
        rows = (
            f"{uuid5(NAMESPACE_OID, f'{bench.seed} {n}')},Item {n},Group {n % 50},{n % 900}.50\n"
            for n in range(bench.size)
        )
        path.write_text("code,name,category,list_price\n" + "".join(rows))
        seconds, sizes = [], []
        for night in range(_NIGHTS + 1):
            at = str(date(2024, 1, 1) + timedelta(days=night))
            command = (*STARFEED.load, "product", "--file", str(path), "--full", "--at", at)
            seconds.append(trial.wall_seconds(command))
            trial.cursor.execute(_SIZE)
            sizes.append(float(trial.cursor.fetchone()[0]))
        checks.count(trial.cursor, "dim_product WHERE is_current", bench.size)
    return {
        "bytes a member a night": (sizes[-1] - sizes[0]) / _NIGHTS / bench.size,
        "seconds, first night": seconds[0],
        "seconds, median night": median(seconds),
        "seconds, last night": seconds[-1],
    }
