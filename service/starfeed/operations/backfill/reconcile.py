"""For `--full --dry-run`: how a fact table differs from an extract, whatever their times."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from starfeed.history.entry import entries_of, history_order
from starfeed.history.facts import fold_fact, lacking
from starfeed.model.envelope import Arrival, ArrivalKind
from starfeed.model.records import Reading, Record, Values
from starfeed.model.star import BATCH_COLUMNS, Fact, Star
from starfeed.model.values import NUMBERS
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import listed, quote, same, star_table

_SHOWN = 10
_KINDS = ("missing", "extra", "differing", "equal")


@dataclass
class Reconciliation:
    counts: dict[str, int]  # of records: missing from the table, extra in it, differing, equal
    examples: dict[str, list[list[Any]]]  # the first keys of each kind
    sums: dict[str, dict[str, Any]]  # each measure's, in the source and in the warehouse


async def reconcile(
    connection: Connection, star: Star, fact: Fact, keys: Iterable[list[Record]]
) -> Reconciliation:
    """Inside a transaction. Only the columns that the extract has values for are compared."""
    table, names = star_table(star, fact.table), list(fact.value_types)
    # PostgreSQL works out the generated columns, which are often the measures that matter.
    await connection.execute(
        f"""CREATE TEMP TABLE source (LIKE {table} INCLUDING GENERATED);
            ALTER TABLE pg_temp.source {", ".join(f"DROP {name}" for name in BATCH_COLUMNS)}"""
    )
    given = set(fact.row_key)

    def rows() -> Iterator[list[Any]]:
        for records in keys:
            given.update(
                n
                for r in records
                for row in (r.values, *r.lines)
                for n in row
                if row[n] is not None
            )
            yield from ([row[name] for name in names] for row in _rows(fact, records))

    await connection.copy_records_to_table(
        "source", schema_name="pg_temp", columns=names, records=rows()
    )
    await connection.execute("ANALYZE pg_temp.source")
    compared = [name for name in names if name in given]
    first = quote(fact.key[0])
    key = ", ".join(f"coalesce(source.{quote(n)}, stored.{quote(n)})::text" for n in fact.key)
    found = await connection.fetch(
        f"""WITH judged AS (
                SELECT ARRAY[{key}] AS key,
                    CASE WHEN count(stored.{first}) = 0 THEN 'missing'
                         WHEN count(source.{first}) = 0 THEN 'extra'
                         WHEN bool_or(ROW({listed(compared, "source")})
                             IS DISTINCT FROM ROW({listed(compared, "stored")})) THEN 'differing'
                         ELSE 'equal' END AS kind
                FROM pg_temp.source FULL JOIN {table} AS stored
                    ON {same(fact.row_key, "source", "stored")}
                GROUP BY 1)
            SELECT kind, records, to_jsonb(ARRAY(
                SELECT key FROM judged WHERE kind = counted.kind ORDER BY key LIMIT {_SHOWN}))
            FROM (SELECT kind, count(*) AS records FROM judged GROUP BY 1) AS counted"""
    )
    measures = [name for name in compared if name in fact.measures]
    measures += [each.name for each in fact.generated if each.type in NUMBERS]
    sums: dict[str, dict[str, Any]] = {name: {} for name in measures}
    for side, relation in (("source", "pg_temp.source"), ("warehouse", table)):
        totals = ", ".join(f"coalesce(sum({quote(name)}), 0)" for name in measures)
        row = await connection.fetchrow(f"SELECT {totals} FROM {relation} LIMIT 1")
        for name, total in zip(measures, row or (), strict=True):
            sums[name][side] = total
    await connection.execute("DROP TABLE pg_temp.source")
    return Reconciliation(
        dict.fromkeys(_KINDS, 0) | {kind: count for kind, count, _ in found},
        {kind: json.loads(shown) for kind, _, shown in found if kind != "equal"},
        sums,
    )


def _rows(fact: Fact, records: list[Record]) -> Iterator[Values]:
    log = entries_of([(Reading(records), Arrival(ArrivalKind.LOAD, 0))])[fact.table]
    record = fold_fact(fact, sorted(log, key=history_order))
    if not record.deleted and not lacking(fact, record):
        values = dict(zip(fact.key, record.key, strict=True)) | record.values
        for number, line in enumerate(record.lines or [{}], 1):
            yield {"line_number": number} | values | line
