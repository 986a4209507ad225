"""What each full extract has said: its time, and which keys it lists.

    etl.extract        one row for each load and table, which counts once it has a `batch_id`
    etl.listing        its keys' hashes in their order, a few hundred in a row
    etl.listed_apart   the keys of its rejected rows, and of those that were replayed

A key is listed as alive, or as silent if its row is rejected, is a delete or is timed later.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

from starfeed.control.batch import Batch
from starfeed.history.implied import Statement
from starfeed.model.records import Record
from starfeed.model.star import Star, Table
from starfeed.model.zones import LAST
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import columns, etl_table, unnest

NAMELESS = ""  # in place of a key that can't be read, and so could be any
_CHUNK = 200  # small enough to stay in its page
# Loads that reject the same row share one reject, which names the first of them.
_REJECTED = {"of_load_id": "bigint", "of_load_row": "bigint"}
_APART = {"load_id": "bigint", **_REJECTED, "table_name": "text", "business_key": "text"}
_APART |= {"is_alive": "boolean"}
Apart = tuple[int, int, int, str, str, bool]


class Extract(NamedTuple):
    load_id: int
    table: Table
    at: datetime


def key_hash(business_key: str) -> int:
    return int.from_bytes(blake2b(business_key.encode(), digest_size=8).digest(), signed=True)


def has_ended(record: Record) -> bool:
    return record.deleted or record.until not in (None, LAST)


def says_alive(record: Record, at: datetime) -> bool:
    return not has_ended(record) and (record.time or at) <= at


async def begin_extract(
    connection: Connection, star: Star, extract: Extract, hashes: Iterable[tuple[int, bool]]
) -> None:
    """`hashes` are in their order, each with whether it is alive."""
    load_id, table, at = extract
    await connection.execute(
        f"INSERT INTO {etl_table(star, 'extract')} (load_id, table_name, at) VALUES ($1, $2, $3)",
        *(load_id, table.table, at),
    )
    waiting = iter(hashes)
    chunks = iter(lambda: list(islice(waiting, _CHUNK)), [])
    await connection.copy_records_to_table(
        "listing",
        schema_name=star.etl_schema,
        columns=("load_id", "table_name", "first", "alive", "silent"),
        records=(
            (
                load_id,
                table.table,
                some[0][0],
                *([h for h, a in some if a == way] for way in (1, 0)),
            )
            for some in chunks
        ),
    )


async def list_apart(connection: Connection, star: Star, rows: Collection[Apart]) -> None:
    if rows:
        await connection.execute(
            f"""INSERT INTO {etl_table(star, "listed_apart")} ({", ".join(_APART)})
                SELECT given.* FROM {unnest(_APART)}
                JOIN {etl_table(star, "extract")} USING (load_id, table_name)""",
            *columns(rows),
        )


async def list_replayed(batch: Batch, rows: Mapping[tuple[int, int], Sequence[Record]]) -> None:
    """Takes each one's load and row. An extract that has any must be swept again."""
    star = batch.star
    found = await batch.fetch(
        f"""WITH replayed AS (SELECT * FROM {unnest(_REJECTED)}),
            gone AS (
                DELETE FROM {etl_table(star, "listed_apart")}
                WHERE (of_load_id, of_load_row) IN (TABLE replayed)
                RETURNING load_id, of_load_id, of_load_row),
            own AS (TABLE gone UNION SELECT of_load_id, * FROM replayed),
            unswept AS (
                UPDATE {etl_table(star, "extract")} SET is_swept = false
                WHERE load_id IN (SELECT load_id FROM own) RETURNING load_id, at)
            SELECT DISTINCT load_id, of_load_id, of_load_row, at
            FROM own JOIN unswept USING (load_id)""",
        list(rows),
    )
    apart = [
        (load_id, first, row, each.table, each.business_key, says_alive(each, at))
        for load_id, first, row, at in found
        for each in rows[first, row]
    ]
    await list_apart(batch.connection, star, apart)


async def finish_extract(batch: Batch, extract: Extract) -> None:
    """From now on it counts. The batch must have the lock on the table's log."""
    await batch.connection.execute(
        f"""UPDATE {etl_table(batch.star, "extract")} SET batch_id = $3
            WHERE load_id = $1 AND table_name = $2""",
        *(extract.load_id, extract.table.table, batch.batch_id),
    )
    await batch.note_stated(extract.table.table, extract.at)


async def mark_swept(connection: Connection, star: Star, extract: Extract) -> None:
    await connection.execute(
        f"""UPDATE {etl_table(star, "extract")} SET is_swept = true
            WHERE load_id = $1 AND table_name = $2""",
        *(extract.load_id, extract.table.table),
    )


async def unswept_extracts(connection: Connection, star: Star) -> list[Extract]:
    """Those that count, and whose ends and returns may not all have been made."""
    rows = await connection.fetch(
        f"""SELECT load_id, table_name, at FROM {etl_table(star, "extract")}
            WHERE NOT is_swept AND batch_id IS NOT NULL ORDER BY at"""
    )
    return [Extract(load_id, star.tables[name], at) for load_id, name, at in rows]


def _is_listed(star: Star) -> str:
    """SQL for what the row `extract` says of `given`: true, false, or NULL for nothing."""
    apart = f"""FROM {etl_table(star, "listed_apart")}
                WHERE load_id = extract.load_id AND table_name = extract.table_name"""
    return f"""(
        SELECT CASE WHEN own.is_alive IS NOT NULL THEN nullif(own.is_alive, false)
                    WHEN given.hash = ANY(chunk.alive) THEN true
                    WHEN given.hash = ANY(chunk.silent) THEN NULL
                    WHEN NOT EXISTS (SELECT {apart} AND business_key = '{NAMELESS}') THEN false END
        FROM (SELECT bool_or(is_alive) AS is_alive {apart}
              AND business_key = given.business_key) AS own
        LEFT JOIN LATERAL (
            SELECT alive, silent FROM {etl_table(star, "listing")}
            WHERE load_id = extract.load_id AND table_name = extract.table_name
                AND first <= given.hash ORDER BY first DESC LIMIT 1) AS chunk ON true)"""


async def are_listed(
    connection: Connection, star: Star, extract: Extract, keys: Sequence[str]
) -> list[bool | None]:
    found: list[bool | None] = await connection.fetchval(
        f"""SELECT ARRAY(
                SELECT {_is_listed(star)}
                FROM (SELECT $1::bigint AS load_id, $2::text AS table_name) AS extract,
                    unnest($3::text[], $4::bigint[]) AS given(business_key, hash))""",
        *(extract.load_id, extract.table.table, keys, [*map(key_hash, keys)]),
    )
    return found


async def read_statements(
    batch: Batch, table: Table, since: Mapping[str, datetime]
) -> dict[str, list[Statement]]:
    """What the extracts from each key's time on say of it, but for those that are retracted."""
    star, until = batch.star, batch.stated_until.get(table.table)
    types = {"business_key": "text", "since": "timestamptz", "hash": "bigint"}
    rows = await batch.fetch(
        f"""WITH extract AS MATERIALIZED (
                SELECT * FROM {etl_table(star, "extract")} AS extract
                WHERE table_name = $1 AND batch_id IS NOT NULL AND NOT EXISTS (
                    SELECT FROM {etl_table(star, "retraction_scope")}
                    JOIN {etl_table(star, "retraction")} USING (retraction_id)
                    WHERE batch_id = extract.batch_id AND place = 0 AND business_key IS NULL
                        AND undone_at IS NULL))
            SELECT given.business_key, at, {_is_listed(star)}, batch_id, load_id
            FROM {unnest(types, 2)} JOIN extract ON at >= given.since ORDER BY batch_id DESC""",
        [(key, time, key_hash(key)) for key, time in since.items() if until and time <= until],
        table.table,
    )
    statements: dict[str, list[Statement]] = {}
    for key, at, is_listed, batch_id, load_id in rows:
        if is_listed is not None:
            statements.setdefault(key, []).append(Statement(at, is_listed, batch_id, load_id))
    return statements


async def remove_old_extracts(connection: Connection, star: Star, before: datetime) -> None:
    for name in ("listing", "listed_apart", "extract"):
        await connection.execute(
            f"""DELETE FROM {etl_table(star, name)} WHERE load_id = ANY(ARRAY(
                    SELECT load_id FROM {etl_table(star, "extract")} WHERE at < $1))""",
            before,
        )
