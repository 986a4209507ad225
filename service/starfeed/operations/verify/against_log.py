"""Checks the star against starfeed's own books, a page at a time."""

from collections.abc import Iterator

from starfeed.control.log import logged_members, read_logs
from starfeed.history.fold import Version, fold, rules_of
from starfeed.model.records import Record, Values, member_key, member_text
from starfeed.model.star import Dimension, Fact, Star
from starfeed.operations.verify.verdict import Verdict
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import columns, etl_table, listed, same, star_table, unnest
from starfeed.star.versions import is_unknown, read_versions

_PAGE = 5000


class BookChecker:
    """Versions against the change log, and fact rows against their head rows."""

    def __init__(self, connection: Connection, star: Star, verdict: Verdict) -> None:
        self._connection, self._star, self.verdict = connection, star, verdict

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
        real = f"NOT is_inferred AND NOT ({is_unknown(dimension)})"
        await self._strays(dimension, real, accounted, "change", "dimension")
        for (member,) in await connection.fetch(
            f"""SELECT DISTINCT member FROM {etl_table(star, "erased")}
                JOIN {etl_table(star, "change")} USING (dimension, member)
                WHERE dimension = $1 AND "values" <> '{{}}' LIMIT {_PAGE}""",
            dimension.name,
        ):
            self.verdict.add(name, "not erased", {"member": member}, "its change log has values")

    async def lines(self, fact: Fact) -> None:
        connection, star = self._connection, self._star
        last = (
            "CASE WHEN min(line_number) = 1 THEN max(line_number) END" if fact.lines else "count(*)"
        )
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
