"""Which of an ordered queue's consumers are this warehouse's own. The broker only counts them.

Only the worker that has the queue's lease adds one.
"""

from datetime import timedelta
from typing import NamedTuple

from starfeed.model.star import Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table


class Own(NamedTuple):
    consumers: int = 0  # the most that the broker may still count
    are_dead: bool = True  # so the broker has taken their messages back, and sends them none


async def presume_dead(connection: Connection, star: Star, queue: str, wait: timedelta) -> Own:
    """For a worker that finds the lease free. If the last one left no word, its wait starts now."""
    table = etl_table(star, "consumer")
    row = await connection.fetchrow(
        f"""WITH unsaid AS (
                UPDATE {table} SET dead_at = now() + $2 WHERE queue = $1 AND dead_at IS NULL)
            SELECT consumers, coalesce(dead_at <= now(), false) FROM {table} WHERE queue = $1""",
        queue,
        wait,
    )
    return Own(*row) if row else Own()


async def add_consumer(connection: Connection, star: Star, queue: str, leftovers: int) -> int:
    """Before it subscribes. Gives its number, which is higher than any before."""
    number: int = await connection.fetchval(
        f"""INSERT INTO {etl_table(star, "consumer")} AS own (queue, consumers, number)
            VALUES ($1, $2, 1) ON CONFLICT (queue) DO UPDATE
            SET consumers = excluded.consumers, number = own.number + 1, dead_at = NULL
            RETURNING number""",
        queue,
        leftovers + 1,
    )
    return number


async def report_consumer(
    connection: Connection,
    star: Star,
    queue: str,
    number: int,
    consumers: int,
    dead_in: timedelta | None,
) -> None:
    """What a worker knows of its consumer, unless another has followed it. None says it lives."""
    await connection.execute(
        f"""UPDATE {etl_table(star, "consumer")} SET consumers = $3, dead_at = now() + $4::interval
            WHERE queue = $1 AND number = $2""",
        *(queue, number, consumers, dead_in),
    )
