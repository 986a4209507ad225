"""Records that say what a logged one said, and so stay out of the log.

One has its twin's time, or it is a loaded row that restates its twin at a later time:

    loaded at   says   is
    night 1     A      logged
    night 2     A      a repeat of night 1, until something lands between the two
    night 3     B      logged
"""

from collections.abc import Sequence
from typing import NamedTuple

from starfeed.history.entry import Entry
from starfeed.model.envelope import ArrivalKind


class Repeat(NamedTuple):
    entry: Entry
    twin: Entry


def restates(entry: Entry, last: Entry) -> bool:
    """Whether it can stay out of a log whose entry just before it is `last`."""
    record, own, other = entry.record, entry.arrival, last.arrival
    return (
        own.kind is other.kind is ArrivalKind.LOAD
        and bool(own.load_row and other.load_row)
        and last.effective_at < entry.effective_at == record.time
        and (own.corrected_by is None) == (other.corrected_by is None)
        and record.until is None
        and record.pinned_key is None
        and not record.deleted
        and record.sequence == last.record.sequence
        and record.content() == last.record.content()
    )


def thinned(log: Sequence[Entry], repeats: Sequence[Repeat]) -> tuple[list[Entry], list[Repeat]]:
    """A whole log without its restatements, and all its repeats."""
    if len(log) == 1 and not repeats:
        return [*log], []
    kept: list[Entry] = []
    twins: dict[Entry, Entry] = {}
    for number, entry in enumerate(log, 1):
        is_tied = number < len(log) and log[number].effective_at == entry.effective_at
        if kept and not is_tied and restates(entry, kept[-1]):
            twins[entry] = kept[-1]
        else:
            kept.append(entry)
    moved = [Repeat(entry, twins.get(twin, twin)) for entry, twin in repeats]
    return kept, [*moved, *(Repeat(*pair) for pair in twins.items())]
