"""Checks the star against what its log gives, a page at a time."""

from collections.abc import Iterator

from starfeed.control.incomplete import read_incomplete
from starfeed.control.log import whole_logs
from starfeed.history.facts import fold_fact, lacking
from starfeed.history.fold import Version, fold, rules_of
from starfeed.history.placing import whole
from starfeed.model.records import Key, Record, Values, key_text
from starfeed.model.star import Dimension, Fact, Star, Table
from starfeed.model.weight import ANY_WEIGHT
from starfeed.operations.verify.verdict import Verdict
from starfeed.pipeline.members import gather
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, listed, star_table
from starfeed.star.facts import read_rows
from starfeed.star.versions import is_unknown

_PAGE = 5000


class LogChecker:
    def __init__(self, connection: Connection, star: Star, verdict: Verdict) -> None:
        self._connection, self._star, self.verdict = connection, star, verdict

    async def versions(self, dimension: Dimension) -> None:
        connection, star, name = self._connection, self._star, dimension.table
        accounted = 0
        async for logs in whole_logs(connection, star, dimension):
            page = [whole(log[0].record.key, log) for log in logs.values()]
            async for members in gather(connection, star, dimension, page, ANY_WEIGHT):
                for placed, stored, splits in members:
                    accounted += sum(not version.inferred for version in stored)
                    wanted = fold(rules_of(dimension), placed.log, None, splits)
                    for rule, surrogate, detail in _wrong_versions(wanted, stored):
                        row: Values = {} if surrogate is None else {dimension.surrogate: surrogate}
                        row |= dict(zip(dimension.key, placed.key, strict=True))
                        self.verdict.add(name, rule, row, detail)
        real = f"NOT is_inferred AND NOT ({is_unknown(dimension)})"
        await self._strays(dimension, [*dimension.key, dimension.surrogate], real, accounted)
        for (member,) in await connection.fetch(
            f"""SELECT DISTINCT business_key FROM {etl_table(star, "erased")}
                JOIN {etl_table(star, "change")} USING (table_name, business_key)
                WHERE table_name = $1 AND "values" <> '{{}}' LIMIT {_PAGE}""",
            name,
        ):
            self.verdict.add(name, "not erased", {"member": member}, "its log has values")

    async def facts(self, fact: Fact) -> None:
        accounted = 0
        async for logs in whole_logs(self._connection, self._star, fact):
            records = [fold_fact(fact, log) for log in logs.values()]
            keys = [record.key for record in records]
            stored = await read_rows(self._connection, self._star, fact, keys)
            aside = await read_incomplete(self._connection, self._star, fact, list(logs))
            for record, rows in zip(records, stored, strict=True):
                accounted += len(rows)
                for rule, row, detail in _wrong(fact, record, rows, aside.get(record.business_key)):
                    self.verdict.add(fact.table, rule, row, detail)
        await self._strays(fact, list(fact.key), "true", accounted)

    async def _strays(self, table: Table, names: list[str], condition: str, accounted: int) -> None:
        """Rows whose key has no log. A count shows whether there are any."""
        connection = self._connection
        source = f"FROM {star_table(self._star, table.table)} WHERE {condition}"
        if await connection.fetchval(f"SELECT count(*) {source}") == accounted:
            return
        cursor = await connection.cursor(f"SELECT {listed(names)} {source}")
        while rows := await cursor.fetch(_PAGE):
            keys = [key_text(row[: len(table.key)]) for row in rows]
            known = await connection.fetch(
                f"""SELECT DISTINCT business_key FROM {etl_table(self._star, "change")}
                    WHERE table_name = $1 AND business_key = ANY($2::text[])""",
                table.table,
                keys,
            )
            logged = {row[0] for row in known}
            for key, row in zip(keys, rows, strict=True):
                if key not in logged:
                    self.verdict.add(table.table, "stray row", dict(row), "no record made it")


def _wrong(
    fact: Fact, record: Record, rows: list[Values], aside: Record | None
) -> Iterator[tuple[str, Values, str]]:
    """(rule, row, detail). A detail names columns, never their values."""
    key = dict(zip(fact.key, record.key, strict=True))
    is_incomplete = not record.deleted and bool(lacking(fact, record))
    if _known(fact, record if is_incomplete else None) != _known(fact, aside):
        yield "wrong waiting fact", key, "etl.incomplete_fact disagrees with its records"
    lines = {} if record.deleted or is_incomplete else _by_name(fact, record)
    stored = {tuple(row[name] for name in fact.line_names): row for row in rows}
    headers = {tuple(row[name] for name in record.values) for row in rows}
    if stored.keys() != lines.keys() or len(headers) > 1:
        detail = f"its records give {len(lines)} lines; the table has {len(rows)}"
        yield "wrong lines", key, detail + (", which disagree" if len(rows) == len(lines) else "")
        return
    for line_name, row in stored.items():
        given = record.values | lines[line_name]
        if names := [name for name, value in given.items() if row[name] != value]:
            named = {name: row[name] for name in fact.row_key}
            yield "wrong value", named, f"its records give another {', '.join(names)}"


def _known(fact: Fact, record: Record | None) -> object:
    """Its values, less the NULLs: a column may have been added since it was put aside."""
    if record is None:
        return None
    rows = {None: record.values} | _by_name(fact, record)
    return {key: {n: v for n, v in row.items() if v is not None} for key, row in rows.items()}


def _by_name(fact: Fact, record: Record) -> dict[Key, Values]:
    """Its lines, each under the values that it has in `fact.line_names`."""
    if fact.line_key:
        return {fact.key_of_line(line): line for line in record.lines}
    return {(n,): line for n, line in enumerate(record.lines, 1)} if fact.has_lines else {(): {}}


def _wrong_versions(
    versions: list[Version], stored: list[Version]
) -> Iterator[tuple[str, int | None, str]]:
    """(rule, surrogate key, detail)."""
    wanted = {version.valid_from: version for version in versions}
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
