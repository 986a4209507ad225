"""etl.repeat: records that repeated a logged one, at a few bytes each.

A row lists where they stood in one batch, and where their twins stood in another. Its `own_time`
is NULL if each has its twin's. Before a key's log is edited, its repeats become entries: one may
have to stand in for its twin, or to end a change that lands before it.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from starfeed.control.batch import Batch
from starfeed.control.log import ALL_COLUMNS, PLACE, SHELVES, write_entries
from starfeed.history.entry import Entry
from starfeed.history.repeats import Repeat
from starfeed.model.star import Star, Table
from starfeed.model.values import as_text
from starfeed.model.zones import FIRST
from starfeed.postgres.sql import etl_table, listed, unnest

_ARRAYS = ("places", "positions", "of_places", "of_positions")
_COLUMNS = ("table_name", "batch_id", "of_batch_id", "load_id", "own_time", "latest", *_ARRAYS)
_ITEMS = f"unnest({listed(_ARRAYS, 'repeat')}) AS item(place, position, of_place, of_position)"
# What a repeat doesn't take from its twin.
_OWN = {
    "batch_id": "repeat.batch_id",
    "load_id": "repeat.load_id",
    "own_time": "coalesce(repeat.own_time, twin.own_time)",
    "effective_at": "coalesce(repeat.own_time, twin.effective_at)",
    "position": "item.position",
    "message_number": "CASE WHEN twin.message_number IS NOT NULL THEN item.place END",
    "load_row": "CASE WHEN twin.load_row IS NOT NULL THEN item.place END",
}
_AS_ENTRY = ", ".join(f'{_OWN.get(n, f"twin.{listed([n])}")} AS "{n}"' for n in ALL_COLUMNS)


async def write_repeats(batch: Batch, table: Table, repeats: Iterable[Repeat]) -> None:
    groups: dict[tuple[int, int, int | None, datetime | None], list[Repeat]] = {}
    nameless = []
    for repeat in repeats:
        entry, twin = repeat
        own, other = entry.arrival, twin.arrival
        if own.place and other.place:
            time = None if entry.record.time == twin.record.time else entry.record.time
            groups.setdefault((own.batch_id, other.batch_id, own.load_id, time), []).append(repeat)
        elif own.place:  # Its twin is from release 0.1, so it is logged, which changes nothing.
            entry.effective_at = twin.effective_at
            nameless.append(entry)
    rows = []
    for group, some in groups.items():
        items = [(e.arrival.place, e.position, t.arrival.place, t.position) for e, t in some]
        latest = max(entry.wanted_at for entry, _ in some)
        rows.append((table.table, *group, latest, *zip(*items, strict=True)))
    await batch.copy(batch.star.etl_schema, "repeat", _COLUMNS, rows)
    await write_entries(batch, nameless)
    if times := [time for *_, time in groups if time]:
        await batch.note_stated(table.table, max(times))


def _twin(star: Star, condition: str = "true") -> str:
    return f"""LATERAL (
        SELECT * FROM {etl_table(star, "change")} AS entry
        WHERE {condition} AND entry.batch_id = repeat.of_batch_id AND {PLACE} = item.of_place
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


async def log_repeats(batch: Batch, table: Table, keys: Iterable[str]) -> None:
    """Makes entries of all these keys' repeats. No row of the star changes."""
    await _log(batch, table, dict.fromkeys(keys, FIRST), "true")


async def log_restatements(batch: Batch, table: Table, since: Mapping[str, datetime]) -> None:
    """Of those that have a time of their own, from each key's time on."""
    await _log(batch, table, since, "repeat.own_time >= {since}")


async def log_old_messages(batch: Batch, table: Table, before: Mapping[str, datetime]) -> None:
    """Of the messages' repeats that are timed before each key's time."""
    await _log(batch, table, before, "repeat.load_id IS NULL", "twin.own_time < {since}")


async def _log(
    batch: Batch, table: Table, times: Mapping[str, datetime], of_row: str, of_item: str = "true"
) -> None:
    """The conditions may name the key's time as `{since}`."""
    star, repeats = batch.star, etl_table(batch.star, "repeat")
    found = await batch.fetch(
        f"""SELECT repeat.ctid, twins.batch_id, twins.places FROM (
                SELECT batch_id, min(given.since) AS since, array_agg({PLACE}) AS places
                FROM {unnest({"business_key": "text", "since": "timestamptz"}, 2)}
                JOIN {etl_table(star, "change")} AS entry USING (business_key)
                WHERE table_name = $1 AND EXISTS (SELECT FROM {repeats}) GROUP BY 1) AS twins
            JOIN {repeats} AS repeat ON repeat.of_batch_id = twins.batch_id
                AND repeat.table_name = $1 AND {of_row.format(since="twins.since")}
                AND repeat.of_places && twins.places""",
        list(times.items()),
        table.table,
    )
    if not found:
        return
    places = {place for own in {row[1]: row[2] for row in found}.values() for place in own}
    since = "($3::jsonb ->> twin.business_key)::timestamptz"
    chosen = f"{since} IS NOT NULL AND {of_row} AND {of_item}".replace("{since}", since)
    arrays = ", ".join(f"array_agg({n})" for n in ("place", "position", "of_place", "of_position"))
    await batch.connection.execute(
        f"""WITH taken AS (DELETE FROM {repeats} WHERE ctid = ANY($1::tid[]) RETURNING *),
            item AS (
                SELECT {_AS_ENTRY}, coalesce({chosen}, false) AS is_chosen, repeat.latest,
                    repeat.table_name AS of_table, repeat.own_time AS restated_at,
                    repeat.of_batch_id, item.place, item.of_place, item.of_position
                FROM taken AS repeat CROSS JOIN {_ITEMS}
                LEFT JOIN {_twin(star, "item.of_place = ANY($2::bigint[])")} ON true),
            others AS (
                INSERT INTO {repeats} ({listed(_COLUMNS)})
                SELECT of_table, batch_id, of_batch_id, load_id, restated_at, max(latest), {arrays}
                FROM item WHERE NOT is_chosen GROUP BY 1, 2, 3, 4, 5)
            INSERT INTO {etl_table(star, "change")} ({listed(ALL_COLUMNS)})
            SELECT {listed(ALL_COLUMNS)} FROM item WHERE is_chosen""",
        [row[0] for row in found],
        list(places),
        json.dumps({key: as_text(time) for key, time in times.items()}),
    )


async def restated(
    batch: Batch, table: Table, entries: Sequence[Entry], since: datetime
) -> set[Entry]:
    """Those of the entries that a load has restated, at this time or later."""
    loaded = [entry for entry in entries if entry.arrival.load_row]
    rows = await batch.fetch(
        f"""SELECT DISTINCT of_batch_id, unnest(of_places) FROM {etl_table(batch.star, "repeat")}
            WHERE of_batch_id = ANY($3::bigint[]) AND table_name = $1 AND own_time >= $2""",
        [*{(entry.arrival.batch_id,) for entry in loaded}],
        *(table.table, since),
    )
    twins = set(map(tuple, rows))
    return {each for each in loaded if (each.arrival.batch_id, each.arrival.load_row) in twins}


async def remove_old_loads(batch: Batch, table: Table, before: datetime) -> None:
    await batch.connection.execute(
        f"""DELETE FROM {etl_table(batch.star, "repeat")}
            WHERE table_name = $1 AND load_id IS NOT NULL AND latest < $2""",
        *(table.table, before),
    )
