"""Checks every rule against the stored tables. Those among the rows themselves are here."""

from collections.abc import Sequence
from typing import Any

from starfeed.control.batch import INDEXED_PLANS, in_zone
from starfeed.history.fold import rules_of
from starfeed.model.star import BATCH_COLUMNS, DATE_TABLE, INFERRED_FROM, Dimension, Star, Table
from starfeed.operations.verify.against_log import LogChecker
from starfeed.operations.verify.verdict import Verdict
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, listed, quote, star_table
from starfeed.star.calendar import DATE_COLUMNS
from starfeed.star.repoint import expected_keys
from starfeed.star.versions import is_unknown

_PAGE = 5000


async def verify(connection: Connection, star: Star) -> Verdict:
    """Reads one snapshot, so it takes no lock that a worker would wait for."""
    verdict = Verdict()
    rows, log = _RowChecker(connection, star, verdict), LogChecker(connection, star, verdict)
    async with connection.transaction(isolation="repeatable_read", readonly=True):
        await connection.execute(in_zone(star))
        for table in star.tables.values():
            await rows.keys(table)
        await rows.calendar()
        for dimension in star.dimensions.values():
            await rows.flags(dimension)
            await rows.placeholders(dimension)
        await connection.execute(INDEXED_PLANS)
        for dimension in star.dimensions.values():
            await log.versions(dimension)
        for fact in star.facts.values():
            await log.facts(fact)
    return verdict


class _RowChecker:
    """Rules that one query over a table can check."""

    def __init__(self, connection: Connection, star: Star, verdict: Verdict) -> None:
        self._connection, self._star, self.verdict = connection, star, verdict

    async def _none(
        self, table: str, names: Sequence[str], rule: str, broken: str, detail: str, *values: Any
    ) -> None:
        """Reports the rows, as `linked`, for which the condition `broken` holds."""
        sql = (
            f"SELECT {listed(names)} FROM {star_table(self._star, table)} AS linked WHERE {broken}"
        )
        async for row in self._connection.cursor(sql, *values, prefetch=_PAGE):
            self.verdict.add(table, rule, dict(row), detail)

    async def keys(self, table: Table) -> None:
        star, name = self._star, table.table
        count = f"SELECT count(*) FROM {star_table(star, name)}"
        self.verdict.rows[name] = await self._connection.fetchval(count)
        names = table.row_key
        targets = dict.fromkeys(table.date_keys, (DATE_TABLE, "date_key"))
        for reference in table.references:
            dimension = star.dimensions[reference.dimension]
            targets[reference.column] = dimension.table, dimension.surrogate
        for column, expected in expected_keys(star, table).items():
            (target, key), pointer = targets[column], f"linked.{quote(column)}"
            wrong = f"{pointer} IS DISTINCT FROM {expected}"
            if table.as_of and column not in table.date_keys:
                wrong += f" OR {pointer} IS NULL"
            await self._none(name, names, "wrong key", wrong, f"{column} is not the right one")
            dangling = f"""{pointer} IS NOT NULL AND NOT EXISTS (
                SELECT FROM {star_table(star, target)} AS target
                WHERE target.{quote(key)} = {pointer})"""
            await self._none(name, names, "dangling key", dangling, f"{column} is not in {target}")
        # Old batches may have been pruned, so only ids from the first one kept must be there.
        batches = etl_table(star, "batch")
        for column in BATCH_COLUMNS:
            unknown = f"""{column} >= (SELECT min(batch_id) FROM {batches})
                AND NOT EXISTS (SELECT FROM {batches} WHERE batch_id = linked.{column})"""
            await self._none(name, names, "unknown batch", unknown, f"{column} is no batch's")

    async def calendar(self) -> None:
        table = star_table(self._star, DATE_TABLE)
        right = ", ".join(sql for _, sql in DATE_COLUMNS.values())
        wrong = f"""(SELECT ROW({listed(DATE_COLUMNS, "linked")}) IS DISTINCT FROM ROW({right})
                     FROM (SELECT linked.date::timestamp AS day) AS moment)"""
        await self._none(DATE_TABLE, ["date_key"], "wrong day", wrong, "its columns disagree")
        for (year,) in await self._connection.fetch(
            f"""SELECT year FROM {table} GROUP BY year
                HAVING count(*) <> extract(doy FROM make_date(greatest(year, 1), 12, 31))"""
        ):
            self.verdict.add(DATE_TABLE, "partial year", {"year": year}, "days are missing")

    async def flags(self, dimension: Dimension) -> None:
        names = dimension.row_key
        wrong = "is_current <> (valid_to IS NULL)"
        await self._none(
            dimension.table, names, "wrong flag", wrong, "is_current disagrees with valid_to"
        )

    async def placeholders(self, dimension: Dimension) -> None:
        values = rules_of(dimension).placeholder
        wanted = ["$1::timestamptz", "NULL::timestamptz"]
        wanted += [f"${n}::{dimension.value_types[name]}" for n, name in enumerate(values, 2)]
        await self._none(
            dimension.table,
            dimension.row_key,
            "wrong placeholder",
            f"""(is_inferred OR {is_unknown(dimension)})
                AND ROW({listed(["valid_from", "valid_to", *values])})
                IS DISTINCT FROM ROW({", ".join(wanted)})""",
            "an inferred or unknown member is open from 1900, with only its inferred values",
            *(INFERRED_FROM, *values.values()),
        )
