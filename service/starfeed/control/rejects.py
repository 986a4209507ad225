"""etl.reject: a row for each message or loaded row that is still rejected."""

import json
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from starfeed.control.batch import Batch
from starfeed.model.star import Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, listed, unnest

_PAGE_BYTES = 8 * 2**20


@dataclass
class Reject:
    queue: str | None  # None for a load's row
    kind: str
    reason: str
    body: bytes
    properties: dict[str, Any]
    arrival: int
    batch_id: int
    fingerprint: bytes | None = None
    message_id: bytes | None = None
    reject_id: int = 0
    rejected_at: datetime | None = None


_NAMES = [field.name for field in fields(Reject)]


@dataclass(frozen=True)
class Selection:
    ids: Sequence[int] = ()
    queue: str | None = None
    reason: str | None = None
    since: datetime | None = None

    def arguments(self) -> tuple[object, ...]:
        return list(self.ids) or None, self.queue, self.reason, self.since


_SELECTED = """
    ($1::bigint[] IS NULL OR reject_id = ANY($1)) AND ($2::text IS NULL OR queue = $2)
    AND ($3::text IS NULL OR kind = $3 OR strpos(lower(reason), lower($3)) > 0)
    AND ($4::timestamptz IS NULL OR rejected_at >= $4)"""


def _storable(value: Any) -> Any:
    """PostgreSQL stores no NUL in text or JSON, and AMQP properties may hold anything."""
    if isinstance(value, dict):
        return {_storable(key): _storable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(each) for each in value]
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, bytes | bytearray):
        value = value.decode(errors="backslashreplace")
    return str(value).replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def _row(reject: Reject) -> tuple[Any, ...]:
    properties = json.dumps(_storable(reject.properties))
    return reject.queue, reject.kind, _storable(reject.reason), reject.body, properties


async def add_rejects(batch: Batch, rejects: Sequence[Reject]) -> None:
    rows = [(*_row(r), r.arrival, r.batch_id, r.fingerprint, r.message_id) for r in rejects]
    await batch.copy(batch.star.etl_schema, "reject", _NAMES[:-2], rows)
    batch.rejects += len(rejects)


async def update_rejects(batch: Batch, rejects: Sequence[Reject]) -> None:
    types = {"kind": "text", "reason": "text", "body": "bytea", "properties": "jsonb"}
    await batch.fetch(
        f"""UPDATE {etl_table(batch.star, "reject")} AS reject
            SET ({listed(types)}) = ({listed(types, "given")})
            FROM {unnest({"reject_id": "bigint"} | types)}
            WHERE reject.reject_id = given.reject_id""",
        [(reject.reject_id, *_row(reject)[1:]) for reject in rejects],
    )


async def known_fingerprints(batch: Batch, fingerprints: Sequence[bytes]) -> set[bytes]:
    rows = await batch.fetch(
        f"SELECT fingerprint FROM {etl_table(batch.star, 'reject')} WHERE fingerprint = ANY($1)",
        [(fingerprint,) for fingerprint in fingerprints],
    )
    return {row[0] for row in rows}


async def lock_rejects(batch: Batch, ids: Sequence[int]) -> set[int]:
    """Those of `ids` that still exist, held against another replay or a drop."""
    rows = await batch.connection.fetch(
        f"""SELECT reject_id FROM {etl_table(batch.star, "reject")}
            WHERE reject_id = ANY($1::bigint[]) ORDER BY reject_id FOR UPDATE""",
        ids,
    )
    return {row[0] for row in rows}


async def remove_rejects(batch: Batch, ids: Sequence[int]) -> None:
    await batch.connection.execute(
        f"DELETE FROM {etl_table(batch.star, 'reject')} WHERE reject_id = ANY($1::bigint[])", ids
    )


async def drop_rejects(connection: Connection, star: Star, selection: Selection) -> int:
    """Their ids are forgotten too, or publishing one again would pass for a retry."""
    count: int = await connection.fetchval(
        f"""WITH dropped AS (DELETE FROM {etl_table(star, "reject")} WHERE {_SELECTED}
                             RETURNING message_id),
                 forgotten AS (DELETE FROM {etl_table(star, "message_id")} WHERE (id, body) IN (
                     SELECT substr(message_id, 1, 16), substr(message_id, 17) FROM dropped))
            SELECT count(*) FROM dropped""",
        *selection.arguments(),
    )
    return count


async def read_rejects(
    connection: Connection, star: Star, selection: Selection, page_size: int = 2000
) -> AsyncIterator[list[Reject]]:
    """Oldest first, in pages that are bounded by count and by bytes."""
    after = 0
    while rows := await connection.fetch(
        f"""SELECT {listed(_NAMES)} FROM (
                SELECT *, sum(length(body)) OVER (ORDER BY reject_id) - length(body) AS before
                FROM {etl_table(star, "reject")} WHERE {_SELECTED} AND reject_id > $5
                ORDER BY reject_id LIMIT $6
            ) AS page WHERE before < $7 ORDER BY reject_id""",
        *selection.arguments(),
        *(after, page_size, _PAGE_BYTES),
    ):
        yield [Reject(**dict(row) | {"properties": json.loads(row["properties"])}) for row in rows]
        after = rows[-1]["reject_id"]


async def list_rejects(
    connection: Connection,
    star: Star,
    selection: Selection,
    limit: int | None,
    before: int | None = None,
) -> list[dict[str, Any]]:
    """Newest first, without their bodies."""
    rows = await connection.fetch(
        f"""SELECT reject_id, rejected_at, queue, kind, reason, length(body) AS bytes
            FROM {etl_table(star, "reject")}
            WHERE {_SELECTED} AND ($6::bigint IS NULL OR reject_id < $6)
            ORDER BY reject_id DESC LIMIT $5""",
        *selection.arguments(),
        *(limit, before),
    )
    return [dict(row) for row in rows]
