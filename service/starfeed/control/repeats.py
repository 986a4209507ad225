"""etl.repeat: records that repeated a logged one, at a few bytes each.

A row lists where they stood in one batch, and where their twins stood in another. Before a key's
log is edited, its repeats become entries: one may have to stand in for its twin.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime

from starfeed.control.batch import Batch
from starfeed.control.log import ALL_COLUMNS, PLACE, SHELVES, WANTED_AT, write_entries
from starfeed.history.order import Repeat
from starfeed.model.star import Star, Table
from starfeed.postgres.sql import etl_table, listed

_ARRAYS = ("places", "positions", "of_places", "of_positions")
_COLUMNS = ("table_name", "batch_id", "of_batch_id", "load_id", *_ARRAYS)
_ITEMS = f"unnest({listed(_ARRAYS, 'repeat')}) AS item(place, position, of_place, of_position)"
# What a repeat doesn't take from its twin.
_OWN = {
    "batch_id": "repeat.batch_id",
    "load_id": "repeat.load_id",
    "position": "item.position",
    "message_number": "CASE WHEN twin.message_number IS NOT NULL THEN item.place END",
    "load_row": "CASE WHEN twin.load_row IS NOT NULL THEN item.place END",
}
_AS_ENTRY = ", ".join(f'{_OWN.get(n, f"twin.{listed([n])}")} AS "{n}"' for n in ALL_COLUMNS)


async def write_repeats(batch: Batch, table: Table, repeats: Iterable[Repeat]) -> None:
    groups: dict[tuple[int, int, int | None], list[tuple[int, int, int, int]]] = {}
    nameless = []
    for entry, twin in repeats:
        own, other = entry.arrival, twin.arrival
        if own.place and other.place:
            item = own.place, entry.position, other.place, twin.position
            groups.setdefault((own.batch_id, other.batch_id, own.load_id), []).append(item)
        elif own.place:  # Its twin is from release 0.1, so it is logged, which changes nothing.
            entry.effective_at = twin.effective_at
            nameless.append(entry)
    rows = [(table.table, *group, *zip(*items, strict=True)) for group, items in groups.items()]
    await batch.copy(batch.star.etl_schema, "repeat", _COLUMNS, rows)
    await write_entries(batch, nameless)


def _twin(star: Star) -> str:
    return f"""LATERAL (
        SELECT * FROM {etl_table(star, "change")} AS entry
        WHERE entry.batch_id = repeat.of_batch_id AND {PLACE} = item.of_place
            AND entry.position = item.of_position AND entry.table_name = repeat.table_name
        LIMIT 1) AS twin"""


def repeats_as_entries(star: Star, condition: str) -> str:
    """A query for the repeats in those rows, named `repeat`, that meet the condition."""
    return f"""SELECT {_AS_ENTRY} FROM {etl_table(star, "repeat")} AS repeat,
                   {_ITEMS}, {_twin(star)}
               WHERE {condition}"""


def entries_in(star: Star, batch_ids: str) -> str:
    """A query for all records of the batches in an SQL array: logged, retracted or repeated."""
    chosen = f"batch_id = ANY({batch_ids})"
    stored = [
        f"SELECT {listed(ALL_COLUMNS)} FROM {etl_table(star, shelf)} WHERE {chosen}"
        for shelf in SHELVES
    ]
    return " UNION ALL ".join([*stored, repeats_as_entries(star, f"repeat.{chosen}")])


async def log_repeats(
    batch: Batch, table: Table, keys: Sequence[str], before: datetime | None = None
) -> None:
    """Makes entries of these keys' repeats, or of those timed before a time. No row changes."""
    star, connection = batch.star, batch.connection
    repeats, log = etl_table(star, "repeat"), etl_table(star, "change")
    chosen = f"""entry.table_name = $1 AND entry.business_key = ANY($2::text[])
                 AND {WANTED_AT} < coalesce($3::timestamptz, 'infinity')"""
    rows = await connection.fetchval(
        f"""SELECT ARRAY(
                SELECT repeat.ctid FROM (
                    SELECT batch_id, array_agg({PLACE}) AS places FROM {log} AS entry
                    WHERE {chosen} GROUP BY 1) AS twins
                JOIN {repeats} AS repeat ON repeat.of_batch_id = twins.batch_id
                    AND repeat.table_name = $1 AND repeat.of_places && twins.places)""",
        *(table.table, keys, before),
    )
    if not rows:
        return
    parts = ("place", "position", "of_place", "of_position")
    await connection.execute(
        f"""WITH taken AS (DELETE FROM {repeats} WHERE ctid = ANY($4::tid[]) RETURNING *),
            entry AS (
                SELECT {_AS_ENTRY}, repeat.of_batch_id, item.place, item.of_place, item.of_position
                FROM taken AS repeat, {_ITEMS}, {_twin(star)}),
            others AS (
                INSERT INTO {repeats} ({listed(_COLUMNS)})
                SELECT {listed(_COLUMNS[:4])}, {", ".join(f"array_agg({n})" for n in parts)}
                FROM entry WHERE NOT ({chosen}) GROUP BY 1, 2, 3, 4)
            INSERT INTO {log} ({listed(ALL_COLUMNS)})
            SELECT {listed(ALL_COLUMNS)} FROM entry WHERE {chosen}""",
        *(table.table, keys, before, rows),
    )
