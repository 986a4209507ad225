"""The change log: every record that a dimension has had, which its versions are folded from."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import SchemaValidator, core_schema, to_json

from starfeed.control.batch import Batch
from starfeed.history.order import history_order
from starfeed.model.records import Key, Record, member_key
from starfeed.model.star import Dimension, Star
from starfeed.model.values import PYTHON_TYPES
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, listed

_COLUMNS = (
    *("values", "member", "own_time", "sequence", "deleted", "pinned_key"),
    *("arrival", "batch_id", "position", "at"),
)
_stored = attrgetter("member", "time", *_COLUMNS[3:])


@cache
def _decoder(dimension: Dimension) -> SchemaValidator:
    fields = {
        field.name: core_schema.typed_dict_field(
            core_schema.nullable_schema(TypeAdapter(PYTHON_TYPES[field.type]).core_schema),
            required=False,
        )
        for field in dimension.attributes
    }
    return SchemaValidator(core_schema.typed_dict_schema(fields))


async def read_last(batch: Batch, dimension: Dimension, members: Sequence[str]) -> list[Any]:
    """For each member, the place of its last change if it has one, and whether it is erased."""
    return await batch.connection.fetch(
        f"""SELECT (SELECT at FROM {etl_table(batch.star, "change")}
                    WHERE dimension = $1 AND member = given.member ORDER BY at DESC LIMIT 1),
                   given.member IN (SELECT member FROM {etl_table(batch.star, "erased")}
                                    WHERE dimension = $1 AND member = ANY($2::text[]))
            FROM unnest($2::text[]) WITH ORDINALITY AS given(member, number) ORDER BY number""",
        dimension.name,
        members,
    )


async def read_logs(
    connection: Connection, star: Star, dimension: Dimension, members: Sequence[str]
) -> defaultdict[str, list[Record]]:
    """Each member's changes, in the order of history. They carry no typed key."""
    rows = await connection.fetch(
        f"""SELECT {listed(_COLUMNS)} FROM {etl_table(star, "change")}
            WHERE dimension = $1 AND member = ANY($2::text[])""",
        dimension.name,
        members,
    )
    decode, table = _decoder(dimension).validate_json, dimension.table
    logs: defaultdict[str, list[Record]] = defaultdict(list)
    for values, member, time, sequence, deleted, *rest in rows:
        change = Record(table, member, (), decode(values), time, sequence, deleted, (), *rest)
        logs[member].append(change)
    for log in logs.values():
        log.sort(key=history_order)
    return logs


async def write_changes(batch: Batch, dimension: Dimension, changes: Iterable[Record]) -> None:
    name = dimension.name
    rows = [(name, to_json(change.values).decode(), *_stored(change)) for change in changes]
    await batch.copy(batch.star.etl_schema, "change", ("dimension", *_COLUMNS), rows)


async def forget_changes(batch: Batch, dimension: Dimension, members: Sequence[str]) -> None:
    if members:
        await batch.connection.execute(
            f"""DELETE FROM {etl_table(batch.star, "change")}
                WHERE dimension = $1 AND member = ANY($2::text[])""",
            dimension.name,
            members,
        )


async def logged_members(
    connection: Connection, star: Star, dimension: Dimension, changes: int = 20_000
) -> AsyncIterator[dict[str, Key]]:
    """Every member in the log with its typed key, in pages of about so many changes."""
    after = ""
    while rows := await connection.fetch(
        f"""SELECT DISTINCT member FROM (
                SELECT member FROM {etl_table(star, "change")}
                WHERE dimension = $1 AND member > $2 ORDER BY member LIMIT $3
            ) AS page ORDER BY member""",
        dimension.name,
        after,
        changes,
    ):
        yield {row[0]: member_key(dimension, row[0]) for row in rows}
        after = rows[-1][0]
