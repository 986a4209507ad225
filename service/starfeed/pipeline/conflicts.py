"""Lists each record that loses a tie among the rejects, and takes it off once that is settled."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from starfeed.control.batch import Batch
from starfeed.control.conflicts import Loser, list_conflicts, note_losers, noted_losers, unlist
from starfeed.history.entry import Entry
from starfeed.history.ties import conflicts
from starfeed.model.records import CONFLICTS
from starfeed.model.star import Table
from starfeed.model.zones import FIRST


async def list_losers(
    batch: Batch, table: Table, logs: Iterable[Sequence[Entry]], corrections: Collection[Entry] = ()
) -> set[Loser]:
    """Gives all of them. A new correction settles its tie, so what loses to it isn't listed."""
    found = {
        Loser.of(each.loser): each for log in logs if log[1:] for each in conflicts(table, log)
    }
    new = await note_losers(batch, table, found)
    listed = [
        each for loser, each in found.items() if loser in new and each.winner not in corrections
    ]
    await list_conflicts(batch, table, listed)
    batch.counts[table.table][CONFLICTS] += len(listed)
    ties = {Loser.of(entry)[:2] for entry in corrections}
    noted = await noted_losers(batch, table, [*{key for key, _ in ties}])
    await unlist(batch, table, [each for each in noted if each[:2] in ties], forget=False)
    return set(found)


async def relist_losers(
    batch: Batch, table: Table, logs: Mapping[str, Sequence[Entry]], corrections: Collection[Entry]
) -> None:
    """For whole logs that were edited, in which some may have lost their rivals."""
    losers = await list_losers(batch, table, logs.values(), corrections)
    noted = await noted_losers(batch, table, list(logs))
    # A frozen tie has been merged, which settles nothing.
    before = batch.frozen_before or FIRST
    stale = [each for each in noted if each not in losers and each.own_time >= before]
    await unlist(batch, table, stale, forget=True)
