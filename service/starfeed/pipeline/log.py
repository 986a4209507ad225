"""Writes a table's new entries to its log, in pages that are bounded by weight."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace

from starfeed.control.batch import Batch
from starfeed.control.erased import erased_among
from starfeed.control.log import (
    Extent,
    measure,
    read_latest,
    read_logs,
    remove_entries,
    write_entries,
)
from starfeed.history.entry import Entry
from starfeed.history.placing import Need, Placed, Window, place
from starfeed.model.records import RefusedKeysError
from starfeed.model.star import Table
from starfeed.model.weight import LIGHT, TEXT_BYTES, HeavyError, WeightError, row_weight


async def log_entries(
    batch: Batch, table: Table, entries: Sequence[Entry], max_weight: int
) -> AsyncIterator[list[Placed]]:
    """Gives each page once it is logged. Most batches are one page."""
    arrived: dict[str, list[Entry]] = {}
    for entry in entries:
        arrived.setdefault(entry.record.business_key, []).append(entry)
    if batch.has_erased:
        for _, key in await erased_among(batch, [(table.table, key) for key in arrived]):
            for entry in arrived[key]:
                entry.record = replace(entry.record, values={})
    latest, batch_id = await read_latest(batch, table, list(arrived)), batch.batch_id
    page: list[Placed] = []
    needs: dict[str, Need] = {}
    for key, own in arrived.items():
        result = place(table, own, batch_id, latest.get(key))
        if isinstance(result, Placed):
            page.append(result)
        else:
            needs[key] = result
    while needs:
        asked, needs = needs, {}
        for extents in _pages(table, await measure(batch, table, asked), max_weight):
            if any(not placed.is_in_order for placed in page):  # It has read its share already.
                yield await _write(batch, table, page)
                page = []
            since = {key: extent.since for key, extent in extents.items()}
            for key, log in (await read_logs(batch.connection, batch.star, table, since)).items():
                window = Window(asked[key], log, is_whole=since[key] is None)
                result = place(table, arrived[key], batch_id, latest[key], window)
                if isinstance(result, Placed):
                    page.append(result)
                else:
                    needs[key] = result
    yield await _write(batch, table, page)


def _pages(
    table: Table, extents: dict[str, Extent], max_weight: int
) -> Iterator[dict[str, Extent]]:
    # An entry may bring a stored version and a wanted one with it.
    weights = {
        key: 2 * (extent.entries * row_weight(table) + extent.text_bytes // TEXT_BYTES)
        for key, extent in extents.items()
    }
    if max_weight == LIGHT and max(weights.values()) > LIGHT:
        raise HeavyError
    if refusals := {
        key: WeightError(
            f"{table.name} {key[:80]}: to place it, {extents[key].entries:,} of this key's records "
            f"would have to be read again, which weigh more than {max_weight:,}; drop it"
        )
        for key, weight in weights.items()
        if weight > max_weight
    }:
        raise RefusedKeysError(table.table, refusals)
    page: dict[str, Extent] = {}
    total = 0
    for key, weight in weights.items():
        if page and total + weight > LIGHT:
            yield page
            page, total = {}, 0
        page[key], total = extents[key], total + weight
    yield page


async def _write(batch: Batch, table: Table, page: list[Placed]) -> list[Placed]:
    """Gives those that have added to the log."""
    entries: list[Entry] = []
    rewritten = {}
    counts = batch.counts[table.table]
    for placed in page:
        if placed.is_in_order:
            entries += placed.added
            continue
        counts.update(unchanged=placed.repeats, late=placed.late)
        if placed.rewrite:
            rewritten[placed.added[0].record.business_key] = placed.rewrite[0]
        entries += placed.rewrite[1] if placed.rewrite else placed.added
    await remove_entries(batch, table, rewritten)
    await write_entries(batch, table, entries)
    return [placed for placed in page if placed.added]
