"""Applies envelopes of which some are refused: those are set aside, and no other."""

from collections import Counter, defaultdict

from starfeed.control.batch import Batch
from starfeed.errors import RejectionError
from starfeed.model.envelope import Arrival
from starfeed.model.records import Reading, RefusedKeysError
from starfeed.model.star import Star
from starfeed.pipeline.apply import apply_readings
from starfeed.postgres.connection import translated

# What one envelope gave, under its number in the batch.
Readings = dict[int, tuple[Reading, Arrival]]

# Where all are refused, halving would take twice as many attempts as there are envelopes.
_PARTS = 8


async def apply_all_but_refused(
    batch: Batch, readings: Readings, max_weight: int
) -> dict[int, RejectionError]:
    """Keeps their order. The batch must hold its locks, or a failed attempt would free them."""
    refused: dict[int, RejectionError] = {}
    waiting = [readings]
    while waiting:
        some = waiting.pop()
        if not some or not (refusal := await _attempt(batch, some, max_weight)):
            continue
        if culprits := _culprits(some, refusal):
            refused |= culprits
            waiting.append({n: each for n, each in some.items() if n not in culprits})
        else:
            pairs, size = list(some.items()), -(-len(some) // _PARTS)
            waiting += [dict(pairs[n : n + size]) for n in range(0, len(pairs), size)][::-1]
    return {n: _explained(batch.star, readings[n][0], error) for n, error in refused.items()}


async def _attempt(batch: Batch, readings: Readings, max_weight: int) -> RejectionError | None:
    counts = {table: counted.copy() for table, counted in batch.counts.items()}
    await batch.connection.execute("SAVEPOINT attempt")
    try:
        with translated():
            await apply_readings(batch, readings.values(), max_weight)
            await batch.check_deferred()
    except RejectionError as refusal:
        # Released too: one that is only rolled back stays, and slows every later statement.
        await batch.connection.execute("ROLLBACK TO attempt; RELEASE attempt")
        batch.counts = defaultdict(Counter, counts)
        refusal.__context__ = None
        return refusal.with_traceback(None)
    await batch.connection.execute("RELEASE attempt")
    return None


def _culprits(readings: Readings, refusal: RejectionError) -> dict[int, RejectionError]:
    """An envelope is to blame if it is alone, or if no other has records for a refused key."""
    if len(readings) == 1:
        return dict.fromkeys(readings, refusal)
    if not isinstance(refusal, RefusedKeysError):
        return {}
    owners: defaultdict[str, set[int]] = defaultdict(set)
    for number, (reading, _) in readings.items():
        for record in reading.records:
            if record.table == refusal.table and record.business_key in refusal.refusals:
                owners[record.business_key].add(number)
    return {min(each): refusal.refusals[key] for key, each in owners.items() if len(each) == 1}


def _explained(star: Star, reading: Reading, refusal: RejectionError) -> RejectionError:
    """PostgreSQL names its constraint at best, and never the record."""
    if refusal.kind != "refused":
        return refusal
    first, others = reading.records[0], len(reading.records) - 1
    record = f"{star.tables[first.table].name} {first.business_key[:80]}"
    record += f" or one of the {others:,} after it" if others else ""
    return RejectionError(
        refusal.kind,
        f"{record}: {refusal.reason} Correct the message, or the table's constraint, "
        "trigger or sql column.",
    )
