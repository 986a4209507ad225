"""What the metrics, `status` and the console read. Each query's work has a bound."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta
from typing import Any

import asyncpg

from starfeed.errors import StarfeedError
from starfeed.model.records import ACTIONS
from starfeed.model.star import Star
from starfeed.postgres.connection import Connection, connected
from starfeed.postgres.sql import etl_table, star_table
from starfeed.settings import MAX_KEY

_STATEMENT_SECONDS = 10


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


async def inferred_members(connection: Connection, star: Star) -> dict[str, int | None]:
    """None for a table that someone has locked, since that is just when the rest is wanted."""
    counts: dict[str, int | None] = dict.fromkeys(each.table for each in star.dimensions.values())
    for table in counts:
        reading = connection.transaction(readonly=True)
        await reading.start()
        with suppress(asyncpg.LockNotAvailableError):
            await connection.execute("SET LOCAL lock_timeout = '200ms'")
            counts[table] = await connection.fetchval(
                f"SELECT count(*) FROM {star_table(star, table)} WHERE is_inferred"
            )
        await reading.rollback()
    return counts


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
        f"""SELECT batch_id, source, load_id, finished_at,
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
