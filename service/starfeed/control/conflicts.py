"""etl.conflict: each record that has lost a tie, so that it is listed among the rejects once."""

import json
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from pydantic_core import to_json

from starfeed.control.batch import Batch
from starfeed.control.log import ARRIVAL
from starfeed.control.rejects import CONFLICT
from starfeed.history.entry import Entry
from starfeed.history.ties import Conflict
from starfeed.model.properties import as_stored
from starfeed.model.star import Star, Table
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, listed, unnest

_TYPES = {
    "business_key": "text",
    "own_time": "timestamptz",
    "batch_id": "bigint",
    "place": "bigint",
}


class Loser(NamedTuple):
    business_key: str
    own_time: datetime
    batch_id: int
    place: int

    @classmethod
    def of(cls, entry: Entry) -> "Loser":
        record, arrival = entry.record, entry.arrival
        return cls(record.business_key, entry.wanted_at, arrival.batch_id, arrival.place or 0)


async def note_losers(batch: Batch, table: Table, losers: Collection[Loser]) -> set[Loser]:
    """Gives those that are new."""
    rows = await batch.fetch(
        f"""INSERT INTO {etl_table(batch.star, "conflict")} (table_name, {listed(_TYPES)})
            SELECT $1, * FROM {unnest(_TYPES, 2)}
            ON CONFLICT DO NOTHING RETURNING {listed(_TYPES)}""",
        list(losers),
        table.table,
    )
    return {Loser(*row) for row in rows}


async def list_conflicts(batch: Batch, table: Table, conflicts: Sequence[Conflict]) -> None:
    """Their losers have been noted."""
    ids = await batch.fetch(
        f"""UPDATE {etl_table(batch.star, "conflict")} AS conflict
            SET reject_id = nextval(pg_get_serial_sequence($2, 'reject_id'))
            FROM {unnest(_TYPES, 3)} WHERE table_name = $1
                AND ({listed(_TYPES, "conflict")}) = ({listed(_TYPES, "given")})
            RETURNING reject_id, {listed(_TYPES, "conflict")}""",
        [Loser.of(each.loser) for each in conflicts],
        *(table.table, etl_table(batch.star, "reject")),
    )
    id_of = {Loser(*row[1:]): row[0] for row in ids}
    properties = json.dumps({"content_type": "application/json"})
    await batch.copy(
        batch.star.etl_schema,
        "reject",
        ("reject_id", "kind", "reason", "body", "properties", *ARRIVAL),
        [
            (
                id_of[Loser.of(e.loser)],
                CONFLICT,
                _reason(table, e),
                _body(e),
                properties,
                *e.loser.arrival,
            )
            for e in conflicts
        ],
    )


def _whence(entry: Entry) -> str:
    arrival = entry.arrival
    if arrival.load_id:
        return f"load {arrival.load_id}"
    return f"message {arrival.message_number}" if arrival.place else f"batch {arrival.batch_id}"


def _reason(table: Table, conflict: Conflict) -> str:
    """It has no value, so that `erase` can leave it."""
    loser, winner, names = conflict
    text: str = as_stored(
        f"{table.name} {loser.record.business_key[:80]} at {loser.wanted_at.isoformat()}: "
        f"{_whence(loser)} disagrees with {_whence(winner)} on {', '.join(names)}, and lost; "
        "replay this reject by its id to make it win, or drop it"
    )
    return text


def _body(conflict: Conflict) -> bytes:
    def said(entry: Entry) -> dict[str, object]:
        record = entry.record
        parts = {"deleted": record.deleted, "values": record.values, "lines": record.lines}
        return {name: part for name, part in parts.items() if part}

    return to_json({"lost": said(conflict.loser), "won": said(conflict.winner)}, indent=2)


async def noted_losers(batch: Batch, table: Table, keys: Sequence[str]) -> list[Loser]:
    rows = await batch.fetch(
        f"""SELECT {listed(_TYPES)} FROM {etl_table(batch.star, "conflict")}
            WHERE business_key = ANY($2::text[]) AND table_name = $1""",
        [(key,) for key in keys],
        table.table,
    )
    return [Loser(*row) for row in rows]


async def unlist(batch: Batch, table: Table, losers: Sequence[Loser], forget: bool) -> None:
    """Removes their rejects. Unless they are forgotten too, they are never listed again."""
    conflicts = etl_table(batch.star, "conflict")
    await batch.fetch(
        f"""WITH found AS (
                SELECT conflict.ctid AS place, reject_id FROM {conflicts} AS conflict
                JOIN {unnest(_TYPES, 3)} USING ({listed(_TYPES)}) WHERE table_name = $1),
            forgotten AS (
                DELETE FROM {conflicts} WHERE $2 AND ctid = ANY(ARRAY(SELECT place FROM found)))
            DELETE FROM {etl_table(batch.star, "reject")}
            WHERE reject_id = ANY(ARRAY(SELECT reject_id FROM found))""",
        losers,
        *(table.table, forget),
    )


async def blank_conflicts(batch: Batch, table: Table, keys: Sequence[str]) -> None:
    await batch.connection.execute(
        f"""UPDATE {etl_table(batch.star, "reject")} SET body = '' WHERE reject_id = ANY(ARRAY(
                SELECT reject_id FROM {etl_table(batch.star, "conflict")}
                WHERE business_key = ANY($2::text[]) AND table_name = $1))""",
        *(table.table, keys),
    )


async def loser_of(
    connection: Connection, star: Star, reject_id: int
) -> tuple[Table, Loser] | None:
    row = await connection.fetchrow(
        f"""SELECT table_name, {listed(_TYPES)} FROM {etl_table(star, "conflict")}
            WHERE reject_id = $1""",
        reject_id,
    )
    return (star.tables[row[0]], Loser(*row[1:])) if row else None
