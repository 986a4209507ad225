"""Fills in the keys by which rows point at dimensions and days, making what they point at."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from operator import itemgetter
from typing import Any

from starfeed.control.batch import Batch
from starfeed.history.fold import rules_of
from starfeed.model.records import Key, Values
from starfeed.model.star import (
    BATCH_COLUMNS,
    INFERRED_FROM,
    UNKNOWN_KEY,
    Dimension,
    Reference,
)
from starfeed.postgres.sql import listed, star_table, unnest
from starfeed.star.calendar import add_years
from starfeed.star.versions import read_keys

_END_OF_TIME = datetime(9999, 12, 31, tzinfo=UTC)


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


async def link_versions(batch: Batch, dimension: Dimension, rows: Sequence[Values]) -> None:
    """A snowflake's child points at its parent's latest version."""
    for reference in dimension.references:
        await link_members(batch, reference, rows, [_END_OF_TIME] * len(rows))
    await link_days(batch, dimension.date_keys, rows)


async def link_members(
    batch: Batch, reference: Reference, rows: Sequence[Values], times: Sequence[datetime]
) -> None:
    dimension = batch.star.dimensions[reference.dimension]
    column, single = reference.column, len(reference.fields) == 1
    keys = list(map(itemgetter(*reference.fields), rows))
    # Most members have one version across all their rows, so ask first for the earliest alone.
    earliest: dict[Any, datetime] = {}
    for key, time in zip(keys, times, strict=True):
        if key not in earliest or time < earliest[key]:
            earliest[key] = time
    missing = (UNKNOWN_KEY if reference.optional else None, None)
    found: dict[Any, Any] = {
        key: missing for key in earliest if (key is None if single else None in key)
    }

    async def look_up(pairs: Iterable[tuple[Any, datetime]]) -> list[Any]:
        asked = list(pairs) if single else [(*key, time) for key, time in pairs]
        return await read_keys(batch.connection, batch.star, dimension, asked) if asked else []

    for key in found:
        del earliest[key]
    found.update(zip(earliest, await look_up(earliest.items()), strict=True))
    if unseen := [key for key in earliest if found[key][0] is None]:
        await infer(batch, dimension, [(key,) for key in unseen] if single else unseen)
        found.update(zip(unseen, await look_up((k, earliest[k]) for k in unseen), strict=True))
    later: dict[tuple[Any, datetime], list[Values]] = {}
    for row, key, time in zip(rows, keys, times, strict=True):
        row[column], valid_to = found[key]
        if valid_to is not None and time >= valid_to and time != earliest[key]:
            later.setdefault((key, time), []).append(row)
    for waiting, (surrogate, _) in zip(later.values(), await look_up(later), strict=True):
        for row in waiting:
            row[column] = surrogate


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
    placeholder = rules_of(dimension).placeholder
    rows = [placeholder | dict(zip(dimension.key, key, strict=True)) for key in keys]
    await link_versions(batch, dimension, rows)
    types = dimension.value_types | dimension.link_types
    span = ("valid_from", "is_current", "is_inferred")
    return await batch.write(
        f"""INSERT INTO {star_table(batch.star, dimension.table)}
                ({listed([dimension.surrogate, *types, *span, *BATCH_COLUMNS])})
            SELECT *, '{INFERRED_FROM}'::timestamptz, true, {inferred}, $1::bigint, $1::bigint
            FROM {unnest({"xmin": "bigint"} | types, 2)} ON CONFLICT {conflict} DO NOTHING""",
        [(key, *(row[n] for n in types)) for key, row in zip(surrogates, rows, strict=True)],
    )


async def link_days(batch: Batch, date_keys: dict[str, str], rows: Sequence[Values]) -> None:
    zone = batch.star.zone
    years = set()
    for column, name in date_keys.items():
        for row in rows:
            day: date | None = row[name]
            if day is None:
                row[column] = None
                continue
            if isinstance(day, datetime):
                day = day.astimezone(zone)
            row[column] = day.year * 10_000 + day.month * 100 + day.day
            years.add(day.year)
    await add_years(batch, years)
