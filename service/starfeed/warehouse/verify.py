"""Checks the stored tables against the change log and each other, a page at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from starfeed.model.records import Record, Values, member_key, member_text
from starfeed.model.star import BATCH_COLUMNS, INFERRED_FROM, UNKNOWN_KEY, Dimension, Fact, Star
from starfeed.model.values import as_text
from starfeed.scd.fold import Version, fold, rules_of
from starfeed.warehouse.calendar import DATE_COLUMNS, DATE_TABLE
from starfeed.warehouse.changes import logged_members, read_logs
from starfeed.warehouse.connection import Connection
from starfeed.warehouse.relink import expected_links
from starfeed.warehouse.sql import columns, etl_table, listed, quote, same, star_table, unnest
from starfeed.warehouse.transaction import INDEXED_PLANS, in_zone
from starfeed.warehouse.versions import read_versions

_PAGE = 5000
_NAMED = 20  # rows for each table and rule; the rest are only counted


@dataclass
class Verdict:
    rows: dict[str, int] = field(default_factory=dict)  # by table
    broken: Counter[tuple[str, str]] = field(default_factory=Counter)  # by table and rule
    findings: list[dict[str, str]] = field(default_factory=list)

    def add(self, table: str, rule: str, row: dict[str, Any], detail: str) -> None:
        self.broken[table, rule] += 1
        if self.broken[table, rule] <= _NAMED:
            named = ", ".join(f"{name}={as_text(value)}" for name, value in row.items())
            self.findings.append({"table": table, "rule": rule, "row": named, "detail": detail})


async def verify(connection: Connection, star: Star) -> Verdict:
    """Reads one snapshot, so it takes no lock that a worker would wait for."""
    checker = _Checker(connection, star)
    async with connection.transaction(isolation="repeatable_read", readonly=True):
        await connection.execute(in_zone(star))
        for table in star.tables.values():
            await checker.links(table)
        await checker.calendar()
        await connection.execute(INDEXED_PLANS)
        for dimension in star.dimensions.values():
            await checker.history(dimension)
            await checker.placeholders(dimension)
        for fact in star.facts.values():
            await checker.lines(fact)
    return checker.verdict


class _Checker:
    def __init__(self, connection: Connection, star: Star) -> None:
        self._connection, self._star = connection, star
        self.verdict = Verdict()

    async def _none(
        self, table: str, names: Sequence[str], rule: str, broken: str, detail: str, *values: Any
    ) -> None:
        """Reports the rows, as `linked`, for which the condition `broken` holds."""
        sql = (
            f"SELECT {listed(names)} FROM {star_table(self._star, table)} AS linked WHERE {broken}"
        )
        async for row in self._connection.cursor(sql, *values, prefetch=_PAGE):
            self.verdict.add(table, rule, dict(row), detail)

    async def links(self, table: Dimension | Fact) -> None:
        star, name = self._star, table.table
        count = f"SELECT count(*) FROM {star_table(star, name)}"
        self.verdict.rows[name] = await self._connection.fetchval(count)
        names = table.row_key if isinstance(table, Fact) else (table.surrogate, *table.key)
        targets = dict.fromkeys(table.date_keys, (DATE_TABLE, "date_key"))
        for reference in table.references:
            dimension = star.dimensions[reference.dimension]
            targets[reference.column] = dimension.table, dimension.surrogate
        for column, expected in expected_links(star, table).items():
            (target, key), link = targets[column], f"linked.{quote(column)}"
            wrong = f"{link} IS DISTINCT FROM {expected}"
            if isinstance(table, Fact) and column not in table.date_keys:
                wrong += f" OR {link} IS NULL"
            await self._none(name, names, "wrong key", wrong, f"{column} is not the right one")
            dangling = f"""{link} IS NOT NULL AND NOT EXISTS (
                SELECT FROM {star_table(star, target)} AS target
                WHERE target.{quote(key)} = {link})"""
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

    async def history(self, dimension: Dimension) -> None:
        connection, star, name = self._connection, self._star, dimension.table
        accounted = 0
        async for members in logged_members(connection, star, dimension):
            logs = await read_logs(connection, star, dimension, list(members))
            versions = await read_versions(connection, star, dimension, list(members.values()))
            for (member, key), stored in zip(members.items(), versions, strict=True):
                accounted += sum(not version.inferred for version in stored)
                for rule, surrogate, detail in _differences(dimension, logs[member], stored):
                    row: Values = {} if surrogate is None else {dimension.surrogate: surrogate}
                    row |= dict(zip(dimension.key, key, strict=True))
                    self.verdict.add(name, rule, row, detail)
        real = f"NOT is_inferred AND NOT ({_is_unknown(dimension)})"
        await self._strays(dimension, real, accounted, "change", "dimension")
        names = (dimension.surrogate, *dimension.key)
        wrong = "is_current <> (valid_to IS NULL)"
        await self._none(name, names, "wrong flag", wrong, "is_current disagrees with valid_to")
        for (member,) in await connection.fetch(
            f"""SELECT DISTINCT member FROM {etl_table(star, "erased")}
                JOIN {etl_table(star, "change")} USING (dimension, member)
                WHERE dimension = $1 AND "values" <> '{{}}' LIMIT {_PAGE}""",
            dimension.name,
        ):
            self.verdict.add(name, "not erased", {"member": member}, "its change log has values")

    async def placeholders(self, dimension: Dimension) -> None:
        values = rules_of(dimension).placeholder
        wanted = ["$1::timestamptz", "NULL::timestamptz"]
        wanted += [f"${n}::{dimension.value_types[name]}" for n, name in enumerate(values, 2)]
        await self._none(
            dimension.table,
            (dimension.surrogate, *dimension.key),
            "wrong placeholder",
            f"""(is_inferred OR {_is_unknown(dimension)})
                AND ROW({listed(["valid_from", "valid_to", *values])})
                IS DISTINCT FROM ROW({", ".join(wanted)})""",
            "an inferred or unknown member is open from 1900, with only its inferred values",
            *(INFERRED_FROM, *values.values()),
        )

    async def lines(self, fact: Fact) -> None:
        connection, star = self._connection, self._star
        last = "max(line_number)" if fact.lines else "count(*)"
        accounted, after = 0, ""
        while heads := await connection.fetch(
            f"""SELECT member, rows FROM {etl_table(star, "fact_head")}
                WHERE fact = $1 AND member > $2 ORDER BY member LIMIT {_PAGE}""",
            fact.name,
            after,
        ):
            after = heads[-1]["member"]
            keys = [member_key(fact, head["member"]) for head in heads]
            found = await connection.fetch(
                f"""SELECT found.* FROM {unnest(fact.key_types, numbered=True)}, LATERAL (
                        SELECT count(*), coalesce({last}, 0),
                            count(DISTINCT ROW({listed(fact.fields, "fact")}))
                        FROM {star_table(star, fact.table)} AS fact
                        WHERE {same(fact.key, "fact", "given")}
                    ) AS found ORDER BY given.ctid""",
                *columns(keys),
            )
            for key, (_, wanted), (count, highest, headers) in zip(keys, heads, found, strict=True):
                accounted += count
                if count != wanted or highest != wanted or headers > 1:
                    detail = f"its latest revision has {wanted} lines; the table has {count}"
                    detail += ", which disagree" if count == wanted else ""
                    row = dict(zip(fact.key, key, strict=True))
                    self.verdict.add(fact.table, "wrong lines", row, detail)
        await self._strays(fact, "true", accounted, "fact_head", "fact")

    async def _strays(
        self, table: Dimension | Fact, condition: str, accounted: int, books: str, owner: str
    ) -> None:
        """Rows whose key starfeed has no record of. A count shows whether there are any."""
        connection = self._connection
        source = f"FROM {star_table(self._star, table.table)} WHERE {condition}"
        if await connection.fetchval(f"SELECT count(*) {source}") == accounted:
            return
        extra = [table.surrogate] if isinstance(table, Dimension) else []
        cursor = await connection.cursor(f"SELECT {listed([*table.key, *extra])} {source}")
        while rows := await cursor.fetch(_PAGE):
            members = [member_text(row[: len(table.key)]) for row in rows]
            known = await connection.fetch(
                f"""SELECT DISTINCT member FROM {etl_table(self._star, books)}
                    WHERE {owner} = $1 AND member = ANY($2::text[])""",
                table.name,
                members,
            )
            recorded = {row[0] for row in known}
            for member, row in zip(members, rows, strict=True):
                if member not in recorded:
                    self.verdict.add(table.table, "stray row", dict(row), "no record made it")


def _is_unknown(dimension: Dimension) -> str:
    return f"{quote(dimension.surrogate)} = {UNKNOWN_KEY} AND {quote(dimension.key[0])} IS NULL"


def _differences(
    dimension: Dimension, log: list[Record], stored: list[Version]
) -> Iterator[tuple[str, int | None, str]]:
    """(rule, surrogate key, detail). A detail names columns, never their values."""
    wanted = {version.valid_from: version for version in fold(rules_of(dimension), log)}
    has_versions = bool(wanted)
    for version in stored:
        right = None if version.inferred else wanted.pop(version.valid_from, None)
        if right is None:
            if has_versions or not version.inferred:
                yield "extra version", version.key, "its changes give no such version"
        elif right.valid_to != version.valid_to:
            yield "wrong span", version.key, f"valid_to should be {right.valid_to or 'NULL'}"
        elif right.values != version.values:
            names = [name for name, value in right.values.items() if version.values[name] != value]
            yield "wrong value", version.key, f"its changes give another {', '.join(names)}"
        elif right.key not in (None, version.key):
            yield "wrong key", version.key, f"it was imported under the key {right.key}"
    for start in wanted:
        yield "missing version", None, f"its changes give a version from {start}"
