"""Cuts the work on stored history into pages that are bounded by weight."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence

from starfeed.control.batch import Batch
from starfeed.control.log import measure_whole, read_logs
from starfeed.history.entry import Entry
from starfeed.model.records import RefusedKeysError
from starfeed.model.star import Table
from starfeed.model.weight import LIGHT, TEXT_BYTES, HeavyError, WeightError, row_weight

# What must be read for one business key: how many entries or rows, and their bytes of text.
Size = tuple[int, int]


def pages(
    table: Table, sizes: Mapping[str, Size], what: str, max_weight: int
) -> Iterator[list[str]]:
    """The business keys, in their order. `what` names the things that are counted."""
    # Each that is read may bring a stored row and a wanted one with it.
    weights = {
        key: 2 * (count * row_weight(table) + text_bytes // TEXT_BYTES)
        for key, (count, text_bytes) in sizes.items()
    }
    if max_weight == LIGHT and max(weights.values(), default=0) > LIGHT:
        raise HeavyError
    if refusals := {
        key: WeightError(
            f"{table.name} {key[:80]}: to place it, {sizes[key][0]:,} of this key's {what} "
            f"would have to be read again, which weigh more than {max_weight:,}; drop it"
        )
        for key, weight in weights.items()
        if weight > max_weight
    }:
        raise RefusedKeysError(table.table, refusals)
    page: list[str] = []
    total = 0
    for key, weight in weights.items():
        if page and total + weight > LIGHT:
            yield page
            page, total = [], 0
        page.append(key)
        total += weight
    if page:
        yield page


async def paged_logs(
    batch: Batch, table: Table, keys: Sequence[str], max_weight: int
) -> AsyncIterator[dict[str, list[Entry]]]:
    """These keys' whole logs."""
    sizes = await measure_whole(batch, table, keys)
    for some in pages(table, sizes, "records", max_weight):
        yield await read_logs(batch.connection, batch.star, table, dict.fromkeys(some))
