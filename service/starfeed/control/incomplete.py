"""etl.incomplete_fact: what is known of the facts that lack something, and so have no rows."""

from collections.abc import Sequence

from pydantic_core import to_json

from starfeed.control.batch import Batch
from starfeed.control.log import decoders
from starfeed.model.records import Record, key_of
from starfeed.model.star import Fact, Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, unnest


async def measure_incomplete(
    batch: Batch, fact: Fact, business_keys: Sequence[str]
) -> dict[str, tuple[int, int]]:
    """For those that are incomplete, how many rows they would have, and their bytes as text."""
    rows = await batch.connection.fetch(
        f"""SELECT business_key, greatest(jsonb_array_length(lines), 1),
                octet_length(concat("values", lines))
            FROM {etl_table(batch.star, "incomplete_fact")}
            WHERE business_key = ANY($2::text[]) AND table_name = $1""",
        fact.table,
        business_keys,
    )
    return {key: (count, text_bytes) for key, count, text_bytes in rows}


async def read_incomplete(
    connection: Connection, star: Star, fact: Fact, business_keys: Sequence[str]
) -> dict[str, Record]:
    rows = await connection.fetch(
        f"""SELECT business_key, "values", lines FROM {etl_table(star, "incomplete_fact")}
            WHERE business_key = ANY($2::text[]) AND table_name = $1""",
        fact.table,
        business_keys,
    )
    values_of, lines_of = (each.validate_json for each in decoders(fact))
    return {
        text: Record(fact.table, text, key_of(fact, text), values_of(values), lines=lines_of(lines))
        for text, values, lines in rows
    }


async def write_incomplete(
    batch: Batch, fact: Fact, changed: Sequence[Record], incomplete: Sequence[Record]
) -> None:
    """Forgets what was known of `changed`. A fact that a source has deleted isn't waiting.

    A delete of batch 0 is no source's: it holds the place of a record from release 0.1.
    """
    table = etl_table(batch.star, "incomplete_fact")
    await batch.fetch(
        f"DELETE FROM {table} WHERE business_key = ANY($2::text[]) AND table_name = $1",
        [(record.business_key,) for record in changed],
        fact.table,
    )
    await batch.fetch(
        f"""INSERT INTO {table} (table_name, business_key, "values", lines, is_waiting)
            SELECT $1, business_key, "values"::jsonb, lines::jsonb, NOT EXISTS (
                SELECT FROM {etl_table(batch.star, "change")}
                WHERE business_key = given.business_key AND table_name = $1
                    AND deleted AND batch_id > 0 OFFSET 0)
            FROM {unnest(dict.fromkeys(["business_key", "values", "lines"], "text"), 2)}""",
        [
            (record.business_key, to_json(record.values).decode(), to_json(record.lines).decode())
            for record in incomplete
        ],
        fact.table,
    )


async def count_waiting(connection: Connection, star: Star) -> dict[str, int]:
    """For each table of partial facts."""
    sql = f"""SELECT count(*) FROM {etl_table(star, "incomplete_fact")}
              WHERE is_waiting AND table_name = $1"""
    partial = [fact.table for fact in star.facts.values() if fact.is_partial]
    return {table: await connection.fetchval(sql, table) for table in partial}
