"""etl.delivery: each queue's checkpoint, which is the fingerprints of its commits, in order."""

from typing import NamedTuple

from starfeed.model.star import Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table

# Enough for the most that a broker can have handed out: its prefetch count has 16 bits.
CHECKPOINT_BYTES = 8 * 2**16


class Position(NamedTuple):
    """Where an ordered queue stands. The batch id tells a worker whether another has committed."""

    batch_id: int = 0
    stream_offset: int | None = None  # of the last message committed, if the queue is a stream


async def read_position(connection: Connection, star: Star, queue: str) -> Position:
    row = await connection.fetchrow(
        f"""SELECT batch_id, stream_offset FROM {etl_table(star, "delivery")}
            WHERE queue = $1 ORDER BY batch_id DESC LIMIT 1""",
        queue,
    )
    return Position(*row) if row else Position()


async def read_checkpoint(connection: Connection, star: Star, queue: str) -> bytes:
    fingerprints: bytes | None = await connection.fetchval(
        f"""SELECT string_agg(fingerprints, ''::bytea ORDER BY batch_id)
            FROM {etl_table(star, "delivery")} WHERE queue = $1""",
        queue,
    )
    return fingerprints or b""


async def clear_checkpoint(connection: Connection, star: Star, queue: str) -> None:
    """The broker has confirmed every acknowledgement, so no commit is in doubt."""
    await connection.execute(
        f"""UPDATE {etl_table(star, "delivery")} SET fingerprints = ''
            WHERE queue = $1 AND fingerprints <> ''""",
        queue,
    )


async def prune(connection: Connection, star: Star, queue: str) -> None:
    """Forgets the commits that the broker can no longer hold."""
    deliveries = etl_table(star, "delivery")
    await connection.execute(
        f"""DELETE FROM {deliveries} WHERE queue = $1 AND batch_id < (
                SELECT batch_id FROM (
                    SELECT batch_id, length(fingerprints) AS size,
                           sum(length(fingerprints)) OVER (ORDER BY batch_id DESC) AS kept
                    FROM {deliveries} WHERE queue = $1) AS newest_first
                WHERE kept >= $2 OR size = 0 ORDER BY batch_id DESC LIMIT 1)""",
        queue,
        CHECKPOINT_BYTES,
    )
