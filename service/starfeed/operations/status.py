"""What the metrics, `status` and the console read. Each query's work has a bound."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from typing import Any

import asyncpg

from starfeed.errors import StarfeedError
from starfeed.model.records import ACTIONS
from starfeed.model.star import UNKNOWN_KEY, Dimension, Star
from starfeed.postgres.connection import Connection, connected
from starfeed.postgres.sql import etl_table, listed, quote, star_table
from starfeed.settings import MAX_KEY

_STATEMENT_SECONDS = 10
_SEARCH_SECONDS = 0.5
_SEARCH_STRIDE = 50_000


@asynccontextmanager
async def read_only(url: str) -> AsyncIterator[Connection]:
    """A session that can't write, and that ends soon whatever the server does."""
    async with connected(url) as connection:
        # A server that has gone silent enforces no timeout.
        cut = asyncio.get_running_loop().call_later(2 * _STATEMENT_SECONDS, connection.terminate)
        try:
            await connection.execute(
                "SET default_transaction_read_only = on; "
                f"SET statement_timeout = '{_STATEMENT_SECONDS}s'"
            )
            yield connection
        except asyncpg.QueryCanceledError:
            raise StarfeedError(
                f"PostgreSQL took over {_STATEMENT_SECONDS} s; try again, or ask for less"
            ) from None
        finally:
            cut.cancel()


async def clock(connection: Connection) -> datetime:
    """Batches are timed by the database's clock, so their ages are too."""
    now: datetime = await connection.fetchval("SELECT clock_timestamp()")
    return now


async def open_rejects(connection: Connection, star: Star) -> dict[str | None, int]:
    """By queue. Those of loads are under None."""
    sql = f"SELECT queue, count(*) FROM {etl_table(star, 'reject')} GROUP BY queue"
    return {row[0]: row[1] for row in await connection.fetch(sql)}


async def last_commits(
    connection: Connection,
    star: Star,
    queues: Sequence[str],
    before: Mapping[str, int] | None = None,
) -> dict[str, datetime | None]:
    """`before` gives, for some of the queues, a batch to look back from."""
    rows = await connection.fetch(
        # With `source = queue`, the planner may walk the primary key back to an idle queue.
        f"""SELECT queue, (SELECT CASE WHEN source = queue THEN finished_at END
                           FROM {etl_table(star, "batch")}
                           WHERE (source, batch_id) < (queue, before)
                           ORDER BY source DESC, batch_id DESC LIMIT 1)
            FROM unnest($1::text[], $2::bigint[]) AS given(queue, before)""",
        queues,
        [(before or {}).get(queue, MAX_KEY) for queue in queues],
    )
    return {row[0]: row[1] for row in rows}


async def inferred_members(connection: Connection, star: Star) -> dict[str, int]:
    return {
        dimension.table: await connection.fetchval(
            f"SELECT count(*) FROM {star_table(star, dimension.table)} WHERE is_inferred"
        )
        for dimension in star.dimensions.values()
    }


async def unread_elements(connection: Connection, star: Star) -> list[dict[str, Any]]:
    rows = await connection.fetch(
        f"""SELECT queue, path, count, last_seen_at FROM {etl_table(star, "unread")}
            ORDER BY count DESC, queue, path"""
    )
    return [dict(row) for row in rows]


async def list_batches(
    connection: Connection, star: Star, limit: int, before: int = MAX_KEY, source: str = ""
) -> list[dict[str, Any]]:
    """Newest first, each with what it did to each table under `changed`."""
    # A range, for the reason given in `last_commits`.
    of_source = "source >= $3 AND (source, batch_id) < ($3, $2) ORDER BY source DESC,"
    rows = await connection.fetch(
        f"""SELECT batch_id, source, finished_at,
                   date_part('epoch', finished_at - started_at) AS seconds,
                   messages, repeats, rejects, skipped
            FROM {etl_table(star, "batch")}
            WHERE {of_source if source else "batch_id < $2 ORDER BY"} batch_id DESC LIMIT $1""",
        *((limit, before, source) if source else (limit, before)),
    )
    batches: dict[int, dict[str, Any]] = {row["batch_id"]: dict(row, changed={}) for row in rows}
    for row in await connection.fetch(
        f"""SELECT * FROM {etl_table(star, "batch_table")}
            WHERE batch_id = ANY($1::bigint[]) ORDER BY table_name""",
        list(batches),
    ):
        counts = {action: row[action] for action in ACTIONS if row[action]}
        batches[row["batch_id"]]["changed"][row["table_name"]] = counts
    return list(batches.values())


async def activity(
    connection: Connection, star: Star, start: datetime, end: datetime, step: timedelta
) -> list[dict[str, Any]]:
    """The batches from `start` to `end`, summed for each source and each step, from slot 0."""
    async with connection.transaction():
        # The planner expects a group for each batch, and would sort them all on disk.
        await connection.execute("SET LOCAL enable_sort = off")
        rows = await connection.fetch(
            f"""SELECT source, floor(date_part('epoch', finished_at - $1) / $3)::int AS slot,
                       sum(messages)::bigint AS messages, min(batch_id) AS first_batch,
                       max(finished_at) AS last_commit
                FROM {etl_table(star, "batch")} WHERE finished_at >= $1 AND finished_at < $2
                GROUP BY 1, 2""",
            *(start, end, step.total_seconds()),
        )
    return [dict(row) for row in rows]


async def find_versions(
    connection: Connection,
    star: Star,
    dimension: Dimension,
    column: str,
    text: str,
    limit: int,
    before: int = MAX_KEY,
) -> tuple[list[dict[str, Any]], int | None]:
    """Versions whose `column` has `text` in it, and the key to go on from if some are unread.

    No index helps, so the table is read in strides, highest key first, for a short time.
    """
    table, surrogate = star_table(star, dimension.table), quote(dimension.surrogate)
    names = [dimension.surrogate, *dimension.fields, "valid_from", "valid_to"]
    found: list[dict[str, Any]] = []
    deadline = time.monotonic() + _SEARCH_SECONDS
    while True:
        low = await connection.fetchval(
            f"""SELECT {surrogate} FROM {table} WHERE {surrogate} < $1
                ORDER BY 1 DESC OFFSET {_SEARCH_STRIDE} LIMIT 1""",
            before,
        )
        rows = await connection.fetch(
            f"""SELECT {listed(names)} FROM {table}
                WHERE {surrogate} >= $1 AND {surrogate} < $2 AND {surrogate} <> {UNKNOWN_KEY}
                    AND strpos(lower({quote(column)}::text), lower($3)) > 0
                ORDER BY 1 DESC LIMIT $4""",
            *(-MAX_KEY if low is None else low, before, text, limit + 1 - len(found)),
        )
        found += map(dict, rows)
        if len(found) > limit:
            return found[:limit], found[limit - 1][dimension.surrogate]
        if low is None or time.monotonic() > deadline:
            return found, low
        before = low
