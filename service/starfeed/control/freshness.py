"""dw.freshness, and etl.caught_up, in which each consumer says how far it has got.

A queue is caught up to a time once all its consumers of that time are:

    consumer   has committed all that it had at   consumers then   the queue is caught up to
    A          10                                 2                nothing yet
    B          12                                 2                10
    A          14                                 2                12
"""

from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from starfeed.model.star import FRESHNESS_TABLE, Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, star_table


class CaughtUp(NamedTuple):
    consumer: UUID
    queue: str
    since: datetime  # when it began to consume
    at: datetime
    consumers: int


async def note_caught_up(connection: Connection, star: Star, report: CaughtUp) -> None:
    table, freshness = etl_table(star, "caught_up"), star_table(star, FRESHNESS_TABLE)
    await connection.execute(
        f"""WITH own AS (
                INSERT INTO {table} VALUES ($1, $2, $3, $4, $5) ON CONFLICT (consumer)
                DO UPDATE SET at = excluded.at, consumers = excluded.consumers RETURNING *),
            every AS (
                TABLE own UNION ALL SELECT * FROM {table} WHERE queue = $2 AND consumer <> $1),
            agreed AS (
                SELECT max(at) AS at FROM every AS one WHERE consumers <= (
                    SELECT count(*) FROM every WHERE one.at BETWEEN every.since AND every.at)),
            outdated AS (
                DELETE FROM {table} WHERE consumer IN (
                    SELECT consumer FROM {table} WHERE queue = $2 AND consumer <> $1
                        AND at < (TABLE agreed) FOR UPDATE SKIP LOCKED))
            UPDATE {freshness} SET caught_up_at = at FROM agreed
            WHERE queue = $2 AND at > coalesce(caught_up_at, '-infinity')""",
        *report,
    )


async def read_caught_up(connection: Connection, star: Star) -> dict[str, datetime | None]:
    sql = f"SELECT queue, caught_up_at FROM {star_table(star, FRESHNESS_TABLE)}"
    return dict(map(tuple, await connection.fetch(sql)))
