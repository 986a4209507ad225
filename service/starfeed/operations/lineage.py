"""From a batch, a message or a version to what it has to do with, a page at a time."""

from typing import Any, NamedTuple

from starfeed.control.incomplete import read_incomplete
from starfeed.control.log import PLACE, WANTED_AT
from starfeed.control.repeats import entries_in
from starfeed.control.retractions import covering
from starfeed.history.facts import lacking
from starfeed.model.envelope import MESSAGES_A_BATCH
from starfeed.model.star import REMOVED_TABLE, Fact, Star, Table
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, listed, quote, star_table

Row = dict[str, Any]


class Page(NamedTuple):
    skip: int
    limit: int

    def __str__(self) -> str:
        return f"OFFSET {self.skip:d} LIMIT {self.limit:d}"


async def rows_where(
    connection: Connection, star: Star, table: Table, column: str, value: object, page: Page
) -> list[Row]:
    # Without the inner OFFSET, the planner may walk the whole table in order to spare a sort.
    rows = await connection.fetch(
        f"""SELECT * FROM (
                SELECT * FROM {star_table(star, table.table)} WHERE {quote(column)} = $1 OFFSET 0
            ) AS found ORDER BY {listed(table.primary_key)} {page}""",
        value,
    )
    return [dict(row) for row in rows]


async def records_of_batch(
    connection: Connection, star: Star, batch_id: int, page: Page, message: int | None = None
) -> list[Row]:
    """Those that arrived in it, in their order, each with the retractions that cover it."""
    rows = await connection.fetch(
        f"""SELECT table_name, business_key, {WANTED_AT} AS at, deleted, message_number, load_id,
                load_row, ARRAY{covering(star)} AS retractions
            FROM (SELECT * FROM ({entries_in(star, "ARRAY[$1::bigint]")}) AS entry
                  WHERE $2::bigint IS NULL OR message_number = $2
                  ORDER BY {PLACE}, position, table_name, business_key {page}) AS entry""",
        *(batch_id, message),
    )
    return [dict(row) for row in rows]


async def records_of_message(
    connection: Connection, star: Star, number: int, page: Page
) -> list[Row]:
    return await records_of_batch(connection, star, number // MESSAGES_A_BATCH, page, number)


async def removed_by(connection: Connection, star: Star, batch_id: int, page: Page) -> list[Row]:
    rows = await connection.fetch(
        f"""SELECT table_name, row_key FROM {star_table(star, REMOVED_TABLE)}
            WHERE batch_id = $1 ORDER BY 1, 2 {page}""",
        batch_id,
    )
    return [dict(row) for row in rows]


async def retractions_of(
    connection: Connection, star: Star, table: Table, business_key: str
) -> list[int]:
    rows = await connection.fetch(
        f"""SELECT DISTINCT retraction_id
            FROM {etl_table(star, "retracted")} AS entry, LATERAL {covering(star)} AS found
            WHERE entry.business_key = $2 AND entry.table_name = $1 ORDER BY 1""",
        *(table.table, business_key),
    )
    return [row[0] for row in rows]


async def waiting_facts(
    connection: Connection, star: Star, fact: Fact, page: Page
) -> dict[str, list[str]]:
    """What each lacks, by business key."""
    rows = await connection.fetch(
        f"""SELECT business_key FROM {etl_table(star, "incomplete_fact")}
            WHERE is_waiting AND table_name = $1 ORDER BY 1 {page}""",
        fact.table,
    )
    return await lacked_by(connection, star, fact, [row[0] for row in rows])


async def lacked_by(
    connection: Connection, star: Star, fact: Fact, business_keys: list[str]
) -> dict[str, list[str]]:
    records = await read_incomplete(connection, star, fact, business_keys)
    return {key: lacking(fact, records[key]) for key in business_keys if key in records}
