"""etl.reject: a row for each envelope that is still rejected, with the reason."""

import json
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal

from starfeed.control.batch import Batch
from starfeed.control.log import ARRIVAL, arrival_of
from starfeed.model.envelope import Arrival, Envelope, Format, Label, LoadOrigin, QueueOrigin
from starfeed.model.load_options import LoadOptions
from starfeed.model.properties import as_stored
from starfeed.model.star import Star
from starfeed.postgres.caseless import caseless
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, listed, unnest

CONFLICT = "conflict"  # The record is logged, and its reject only lists it: see `conflicts.py`.
_PAGE_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Reject:
    envelope: Envelope
    arrival: Arrival
    kind: str
    reason: str
    rejected_at: datetime | None = None  # once it is stored

    @property
    def body(self) -> bytes:
        return bytes(self.envelope.body)

    @property
    def properties(self) -> Mapping[str, Any]:
        """A message's AMQP properties, or all that it takes to read a load's row again."""
        envelope, origin = self.envelope, self.envelope.origin
        if origin.queue is not None:
            return envelope.headers()
        return {
            "source": origin.source,
            origin.counts: envelope.line,
            "format": origin.format,
            "tables": origin.read_for,
            "options": origin.options.model_dump(mode="json", exclude_defaults=True),
        }

    def described(self) -> dict[str, Any]:
        return {
            "reject_id": self.envelope.reject_id,
            "rejected_at": self.rejected_at,
            "queue": self.arrival.queue,
            "batch_id": self.arrival.batch_id,
            "kind": self.kind,
            "reason": self.reason,
            "properties": self.properties,
        }


@dataclass(frozen=True)
class Selection:
    ids: Sequence[int] = ()
    queue: str | None = None
    reason: str | None = None
    since: datetime | None = None
    batch_id: int | None = None

    def arguments(self) -> tuple[object, ...]:
        reason = self.reason and caseless(self.reason)
        return list(self.ids) or None, self.queue, reason, self.since, self.batch_id


_SELECTED = """
    ($1::bigint[] IS NULL OR reject_id = ANY($1)) AND ($2::text IS NULL OR queue = $2)
    AND ($3::text IS NULL OR kind ~ ('^' || $3 || '$') OR reason ~ $3)
    AND ($4::timestamptz IS NULL OR rejected_at >= $4) AND ($5::bigint IS NULL OR batch_id = $5)"""


_MENDABLE = {"kind": "text", "reason": "text", "body": "bytea", "properties": "jsonb"}
_FIXED = ("received_at", "fingerprint", "message_id", *ARRIVAL)


def _mendable(reject: Reject) -> tuple[Any, ...]:
    properties = json.dumps(as_stored(reject.properties))
    return reject.kind, as_stored(reject.reason), reject.body, properties


async def add_rejects(batch: Batch, rejects: Sequence[Reject]) -> None:
    rows = []
    for reject in rejects:
        envelope = reject.envelope
        message_id = envelope.message_id and b"".join(envelope.message_id)
        fixed = envelope.received_at, envelope.fingerprint, message_id
        rows.append((*_mendable(reject), *fixed, *reject.arrival))
    await batch.copy(batch.star.etl_schema, "reject", (*_MENDABLE, *_FIXED), rows)


async def update_rejects(batch: Batch, rejects: Sequence[Reject]) -> None:
    await batch.fetch(
        f"""UPDATE {etl_table(batch.star, "reject")} AS reject
            SET ({listed(_MENDABLE)}) = ({listed(_MENDABLE, "given")})
            FROM {unnest({"reject_id": "bigint"} | _MENDABLE)}
            WHERE reject.reject_id = given.reject_id""",
        [(reject.envelope.reject_id, *_mendable(reject)) for reject in rejects],
    )


def _reject_of(row: Any) -> Reject:
    properties, arrival = json.loads(row["properties"]), arrival_of([row[n] for n in ARRIVAL])
    if row["queue"] is not None or row["kind"] == CONFLICT:
        label = Label.of(properties)
        envelope = Envelope(QueueOrigin(row["queue"] or ""), row["body"], properties.copy, label)
    else:
        counts: Literal["line", "row"] = "line" if "line" in properties else "row"
        options, tables = json.dumps(properties["options"]), tuple(properties["tables"])
        origin = _load_origin(properties["source"], properties["format"], counts, options, tables)
        envelope = Envelope(origin, row["body"], line=properties[counts])
    envelope.received_at, envelope.arrival = row["received_at"], arrival
    envelope.reject_id = row["reject_id"]
    return Reject(envelope, arrival, row["kind"], row["reason"], row["rejected_at"])


@lru_cache(maxsize=100)
def _load_origin(
    source: str,
    format: Format,
    counts: Literal["line", "row"],
    options: str,
    tables: tuple[str, ...],
) -> LoadOrigin:
    """One for all the rejects of a load, so that they share a reader."""
    return LoadOrigin(source, format, counts, LoadOptions.model_validate_json(options), tables)


async def known_fingerprints(batch: Batch, fingerprints: Sequence[bytes]) -> set[bytes]:
    rows = await batch.fetch(
        f"SELECT fingerprint FROM {etl_table(batch.star, 'reject')} WHERE fingerprint = ANY($1)",
        [(fingerprint,) for fingerprint in fingerprints],
    )
    return {row[0] for row in rows}


async def rejected_rows(
    connection: Connection, star: Star, fingerprints: Sequence[bytes | None]
) -> dict[bytes | None, tuple[int, int]]:
    """The load and the row under which each is stored."""
    rows = await connection.fetch(
        f"""SELECT fingerprint, (load_id, load_row) FROM {etl_table(star, "reject")}
            WHERE fingerprint = ANY($1) AND (load_id, load_row) IS NOT NULL""",
        fingerprints,
    )
    return dict(map(tuple, rows))


async def reject_of_message(connection: Connection, star: Star, number: int) -> int | None:
    reject_id: int | None = await connection.fetchval(
        f"""SELECT reject_id FROM {etl_table(star, "reject")}
            WHERE message_number = $1 AND kind <> $2""",
        *(number, CONFLICT),
    )
    return reject_id


async def lock_rejects(batch: Batch, ids: Sequence[int]) -> set[int]:
    """Those of `ids` that still exist, held against another replay or a drop."""
    rows = await batch.connection.fetch(
        f"""SELECT reject_id FROM {etl_table(batch.star, "reject")}
            WHERE reject_id = ANY($1::bigint[]) ORDER BY reject_id FOR UPDATE""",
        ids,
    )
    return {row[0] for row in rows}


async def remove_rejects(batch: Batch, ids: Sequence[int]) -> None:
    await batch.fetch(
        f"DELETE FROM {etl_table(batch.star, 'reject')} WHERE reject_id = ANY($1::bigint[])",
        [(reject_id,) for reject_id in ids],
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
        f"""SELECT * FROM (
                SELECT *, sum(length(body)) OVER (ORDER BY reject_id) - length(body) AS before
                FROM {etl_table(star, "reject")} WHERE {_SELECTED} AND reject_id > $6
                ORDER BY reject_id LIMIT $7
            ) AS page WHERE before < $8 ORDER BY reject_id""",
        *selection.arguments(),
        *(after, page_size, _PAGE_BYTES),
    ):
        yield list(map(_reject_of, rows))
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
            WHERE {_SELECTED} AND ($7::bigint IS NULL OR reject_id < $7)
            ORDER BY reject_id DESC LIMIT $6""",
        *selection.arguments(),
        *(limit, before),
    )
    return [dict(row) for row in rows]
