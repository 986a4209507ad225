"""Key lookup: fills in the keys by which rows point at dimensions and days, and makes those."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from starfeed.control.batch import Batch
from starfeed.history.fold import Version, rules_of
from starfeed.model.records import Key, Values
from starfeed.model.star import (
    BATCH_COLUMNS,
    INFERRED_FROM,
    UNKNOWN_KEY,
    Dimension,
    Reference,
    Table,
)
from starfeed.model.zones import FIRST, LAST
from starfeed.postgres.sql import listed, star_table, unnest
from starfeed.star.calendar import add_years
from starfeed.star.versions import read_keys

_END_OF_TIME = datetime(9999, 12, 31, tzinfo=UTC)


# Rows, a column at a time. That spares a copy of each row.
Columns = dict[str, list[Any]]


def columns_of(rows: Sequence[Values], names: Iterable[str]) -> Columns:
    return {name: list(map(itemgetter(name), rows)) for name in names}


def key_columns(table: Table, keys: Sequence[Key]) -> Columns:
    return {name: list(map(itemgetter(number), keys)) for number, name in enumerate(table.key)}


async def new_keys(batch: Batch, dimension: Dimension, count: int) -> list[int]:
    if batch.trial_keys is not None:
        return [next(batch.trial_keys) for _ in range(count)]
    keys: list[int] = await batch.connection.fetchval(
        """SELECT ARRAY(SELECT nextval((SELECT pg_get_serial_sequence($1, $2)::regclass))
                        FROM generate_series(1, $3))""",
        star_table(batch.star, dimension.table),
        dimension.surrogate,
        count,
    )
    return keys


async def member_columns(
    batch: Batch,
    dimension: Dimension,
    members: Sequence[tuple[Key, Version]],
    latest: Mapping[Key, Version] | None = None,
) -> Columns:
    """The stored columns of these versions. `latest` has versions that aren't written yet."""
    columns = key_columns(dimension, [key for key, _ in members])
    columns |= columns_of([version.values for _, version in members], dimension.shown)
    for reference in dimension.references:
        times = [each.valid_from if reference.follows else _END_OF_TIME for _, each in members]
        known = latest if reference.dimension == dimension.name else None
        await look_up_keys(batch, reference, columns, times, known)
    await look_up_days(batch, dimension.date_keys, columns)
    return columns


async def look_up_keys(
    batch: Batch,
    reference: Reference,
    columns: Columns,
    times: Sequence[datetime],
    known: Mapping[Key, Version] | None = None,
) -> None:
    """Adds the reference's column."""
    dimension, single = batch.star.dimensions[reference.dimension], len(reference.fields) == 1
    parts = [columns[name] for name in reference.fields]
    keys = parts[0] if single else list(zip(*parts, strict=True))
    # Most members have one version across all their rows, so ask first for the earliest alone.
    earliest: dict[Any, datetime] = {}
    for key, time in zip(keys, times, strict=True):
        if key not in earliest or time < earliest[key]:
            earliest[key] = time
    missing = (UNKNOWN_KEY if reference.optional else None, None)
    found: dict[Any, Any] = {
        key: missing for key in earliest if (key is None if single else None in key)
    }
    if known:
        versions = {key: known.get((key,) if single else key) for key in earliest}
        found |= {key: (version.key, None) for key, version in versions.items() if version}

    async def look_up(pairs: Iterable[tuple[Any, datetime]]) -> list[Any]:
        asked = list(pairs) if single else [(*key, time) for key, time in pairs]
        return await read_keys(batch.connection, batch.star, dimension, asked) if asked else []

    for key in found:
        del earliest[key]
    found.update(zip(earliest, await look_up(earliest.items()), strict=True))
    if unseen := [key for key in earliest if found[key][0] is None]:
        await infer(batch, dimension, [(key,) for key in unseen] if single else unseen)
        found.update(zip(unseen, await look_up((k, earliest[k]) for k in unseen), strict=True))
    surrogates = columns[reference.column] = [found[key][0] for key in keys]
    ends = {key: valid_to for key, (_, valid_to) in found.items() if valid_to is not None}
    later: dict[tuple[Any, datetime], list[int]] = {}
    for number, key in enumerate(keys) if ends else ():
        if key in ends and (time := times[number]) >= ends[key] and time != earliest[key]:
            later.setdefault((key, time), []).append(number)
    for waiting, (surrogate, _) in zip(later.values(), await look_up(later), strict=True):
        for number in waiting:
            surrogates[number] = surrogate


async def infer(batch: Batch, dimension: Dimension, keys: Sequence[Key]) -> None:
    # Sorted, and with DO NOTHING, since batches that only refer to a dimension share its lock.
    surrogates = await new_keys(batch, dimension, len(keys))
    conflict = f"({listed(dimension.key)}) WHERE is_current"
    count = await _add_placeholders(batch, dimension, sorted(keys), surrogates, True, conflict)
    batch.counts[dimension.table]["inferred"] += count


async def add_unknown_member(batch: Batch, dimension: Dimension) -> None:
    key = (None,) * len(dimension.key)
    conflict = f"({listed([dimension.surrogate])})"
    count = await _add_placeholders(batch, dimension, [key], [UNKNOWN_KEY], False, conflict)
    batch.counts[dimension.table]["inserted"] += count


async def _add_placeholders(
    batch: Batch,
    dimension: Dimension,
    keys: Sequence[Key],
    surrogates: Sequence[int],
    inferred: bool,
    conflict: str,
) -> int:
    placeholder = rules_of(dimension).inferred(None)
    columns = await member_columns(batch, dimension, [(key, placeholder) for key in keys])
    types = dimension.value_types | dimension.lookup_types
    span = ("valid_from", "is_current", "is_inferred")
    await batch.wait_to_write(dimension.table)
    return await batch.write(
        f"""INSERT INTO {star_table(batch.star, dimension.table)}
                ({listed([dimension.surrogate, *types, *span, *BATCH_COLUMNS])})
            SELECT *, '{INFERRED_FROM}'::timestamptz, true, {inferred}, $1::bigint, $1::bigint
            FROM {unnest({dimension.surrogate: "bigint"} | types, 2)}
            ON CONFLICT {conflict} DO NOTHING""",
        list(zip(surrogates, *map(columns.__getitem__, types), strict=True)),
    )


async def look_up_days(batch: Batch, date_keys: Mapping[str, str], columns: Columns) -> None:
    """Adds these columns."""
    zone = batch.star.zone
    years: set[int] = set()
    for column, name in date_keys.items():
        days = [
            (at.astimezone(zone) if FIRST < at < LAST else None) if type(at) is datetime else at
            for at in columns[name]
        ]
        columns[column] = [day and day.year * 10_000 + day.month * 100 + day.day for day in days]
        years.update(key // 10_000 for key in set(columns[column]) if key)
    await add_years(batch, years)
