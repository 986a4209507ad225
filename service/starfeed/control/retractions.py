"""etl.retraction: what each retraction covers. The entries that one covers are in etl.retracted.

A scope names envelopes, not entries, so it holds under any model, and retractions may overlap.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from starfeed.control.batch import Batch
from starfeed.control.log import ALL_COLUMNS, PLACE, SHELVES, WANTED_AT
from starfeed.control.repeats import entries_in, repeats_as_entries
from starfeed.model.envelope import MESSAGES_A_BATCH, ArrivalKind
from starfeed.model.star import Star, Table
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, listed, literal

_SCOPE = "retraction_id, batch_id, place"
# The versions that `erase` pins, and what holds the place of a fact's record from release 0.1.
_FROM_NO_SOURCE = f"entry.arrival_kind = {ArrivalKind.IMPLIED.value} AND entry.load_id IS NULL"


def covering(star: Star, which: str = "undone_at IS NULL") -> str:
    """A subquery for the ids of those of these retractions that cover the row `entry`."""
    return f"""(
        SELECT retraction_id FROM {etl_table(star, "retraction_scope")} AS scope
        JOIN {etl_table(star, "retraction")} USING (retraction_id)
        WHERE scope.batch_id = entry.batch_id AND scope.place = {PLACE} AND {which}
            AND coalesce(scope.business_key = entry.business_key
                         AND scope.table_name = entry.table_name, true)
            AND coalesce(scope.wanted_at = {WANTED_AT}, true) OFFSET 0)"""


def obstacle(star: Star, frozen_before: str) -> str:
    """SQL for why the row `entry` must stay where it is: 'frozen', 'upgraded', or NULL."""
    facts = ", ".join(literal(fact.table) for fact in star.facts.values()) or "NULL"
    return f"""CASE WHEN {WANTED_AT} < {frozen_before}::timestamptz THEN 'frozen'
                    WHEN entry.table_name IN ({facts}) AND {PLACE} = 0 AND (entry.load_id IS NULL
                        OR entry.arrival_kind <> {ArrivalKind.IMPLIED.value}) THEN 'upgraded' END"""


async def sort_retracted(batch: Batch, table: Table, keys: Sequence[str]) -> None:
    """Moves these keys' entries out of the log, or back, as the retractions now say."""
    star = batch.star
    for source, target, sign in (("change", "retracted", ""), ("retracted", "change", "NOT")):
        await batch.connection.execute(
            f"""WITH moved AS (
                    DELETE FROM {etl_table(star, source)} AS entry
                    WHERE business_key = ANY($2::text[]) AND table_name = $1
                        AND EXISTS (SELECT FROM {etl_table(star, "retraction")})
                        AND {sign} EXISTS {covering(star)} AND {obstacle(star, "$3")} IS NULL
                    RETURNING {listed(ALL_COLUMNS)})
                INSERT INTO {etl_table(star, target)} ({listed(ALL_COLUMNS)})
                SELECT * FROM moved""",
            *(table.table, keys, batch.frozen_before),
        )


async def open_retraction(connection: Connection, star: Star, choice: str) -> int:
    """The same choice gives the same id until it is undone, so a second run ends the first."""
    table = etl_table(star, "retraction")
    found: int = await connection.fetchval(
        f"""WITH standing AS (
                UPDATE {table} SET is_finished = false WHERE choice = $1 AND undone_at IS NULL
                RETURNING retraction_id),
            added AS (
                INSERT INTO {table} (choice) SELECT $1 WHERE NOT EXISTS (SELECT FROM standing)
                RETURNING retraction_id)
            SELECT * FROM standing UNION ALL SELECT * FROM added""",
        choice,
    )
    return found


async def begin_undo(connection: Connection, star: Star, retraction_id: int) -> bool:
    """False if there is no such retraction. One that is undone already has no scope left."""
    row = await connection.fetchrow(
        f"""WITH counting_again AS (
                UPDATE {etl_table(star, "extract")} SET is_swept = false WHERE batch_id IN (
                    SELECT batch_id FROM {etl_table(star, "retraction_scope")}
                    WHERE retraction_id = $1 AND place = 0 AND business_key IS NULL))
            UPDATE {etl_table(star, "retraction")}
            SET undone_at = coalesce(undone_at, now()), is_finished = false
            WHERE retraction_id = $1 RETURNING true""",
        retraction_id,
    )
    return row is not None


async def finish_retraction(connection: Connection, star: Star, retraction_id: int) -> None:
    await connection.execute(
        f"""WITH finished AS (
                UPDATE {etl_table(star, "retraction")} SET is_finished = true
                WHERE retraction_id = $1 RETURNING undone_at)
            DELETE FROM {etl_table(star, "retraction_scope")}
            WHERE retraction_id = $1 AND (SELECT undone_at FROM finished) IS NOT NULL""",
        retraction_id,
    )


async def with_records(connection: Connection, star: Star, numbers: Sequence[int]) -> set[int]:
    """Those of the messages that gave any."""
    rows = await connection.fetch(
        f"""SELECT DISTINCT message_number FROM ({entries_in(star, "$2::bigint[]")}) AS entry
            WHERE message_number = ANY($1::bigint[])""",
        *(numbers, [*{number // MESSAGES_A_BATCH for number in numbers}]),
    )
    return {row[0] for row in rows}


async def list_retractions(
    connection: Connection, star: Star, limit: int | None = None, before: int | None = None
) -> list[dict[str, Any]]:
    """Newest first."""
    rows = await connection.fetch(
        f"""SELECT retraction_id, choice, made_at, undone_at, is_finished
            FROM {etl_table(star, "retraction")} WHERE coalesce(retraction_id < $2, true)
            ORDER BY 1 DESC LIMIT $1""",
        *(limit, before),
    )
    return [dict(row) for row in rows]


async def cover_messages(
    connection: Connection, star: Star, retraction_id: int, numbers: Sequence[int]
) -> None:
    await connection.execute(
        f"""INSERT INTO {etl_table(star, "retraction_scope")} ({_SCOPE})
            SELECT $1, number / {MESSAGES_A_BATCH}, number FROM unnest($2::bigint[]) AS number
            ON CONFLICT DO NOTHING""",
        *(retraction_id, numbers),
    )


async def cover_batches(
    connection: Connection, star: Star, retraction_id: int, batch_ids: Sequence[int]
) -> None:
    """Each of their envelopes that gave a record, and each full extract that one finished."""
    await connection.execute(
        f"""INSERT INTO {etl_table(star, "retraction_scope")} ({_SCOPE})
            SELECT DISTINCT $1::bigint, batch_id, {PLACE}
            FROM ({entries_in(star, "$2::bigint[]")}) AS entry WHERE NOT ({_FROM_NO_SOURCE})
            UNION SELECT $1, batch_id, 0 FROM {etl_table(star, "extract")} WHERE batch_id = ANY($2)
            ON CONFLICT DO NOTHING""",
        *(retraction_id, batch_ids),
    )


async def cover_key(
    connection: Connection,
    star: Star,
    retraction_id: int,
    table: Table,
    business_key: str,
    at: datetime | None,
) -> None:
    """A scope has a time only to tell one envelope's records apart: a model may change times."""
    logged, retracted = (
        f"""SELECT {listed(ALL_COLUMNS)} FROM {etl_table(star, shelf)}
            WHERE business_key = $3 AND table_name = $2"""
        for shelf in SHELVES
    )
    repeats = repeats_as_entries(
        star,
        """repeat.of_batch_id = ANY(ARRAY(SELECT batch_id FROM logged))
           AND repeat.table_name = $2 AND twin.business_key = $3""",
    )
    await connection.execute(
        f"""WITH logged AS ({logged}),
            judged AS (
                SELECT batch_id, {PLACE} AS place, {WANTED_AT} AS wanted_at,
                    coalesce($4::timestamptz IN (effective_at, {WANTED_AT}), true) AS is_chosen
                FROM (TABLE logged UNION ALL {repeats} UNION ALL {retracted}) AS entry)
            INSERT INTO {etl_table(star, "retraction_scope")}
                ({_SCOPE}, table_name, business_key, wanted_at)
            SELECT $1, batch_id, place, $2, $3, CASE WHEN NOT are_all THEN wanted_at END
            FROM (SELECT *, bool_and(is_chosen) OVER (PARTITION BY batch_id, place) AS are_all
                  FROM judged) AS entry
            WHERE is_chosen ON CONFLICT DO NOTHING""",
        *(retraction_id, table.table, business_key, at),
    )


async def covered_batches(
    connection: Connection, star: Star, retraction_id: int, after: int, limit: int
) -> list[int]:
    """The next ones in their order, as far as so many envelopes reach."""
    rows = await connection.fetch(
        f"""SELECT DISTINCT batch_id FROM (
                SELECT batch_id FROM {etl_table(star, "retraction_scope")}
                WHERE retraction_id = $1 AND batch_id > $2 ORDER BY batch_id LIMIT $3
            ) AS page ORDER BY batch_id""",
        *(retraction_id, after, limit),
    )
    return [row[0] for row in rows]


async def retracted_among(connection: Connection, star: Star, numbers: Sequence[int]) -> set[int]:
    """The messages that are retracted whole."""
    rows = await connection.fetch(
        f"""SELECT number FROM unnest($1::bigint[]) AS number WHERE EXISTS (
                SELECT FROM {etl_table(star, "retraction_scope")}
                JOIN {etl_table(star, "retraction")} USING (retraction_id)
                WHERE batch_id = number / {MESSAGES_A_BATCH} AND place = number
                    AND business_key IS NULL AND undone_at IS NULL OFFSET 0)""",
        numbers,
    )
    return {row[0] for row in rows}
