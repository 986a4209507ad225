"""Blanks a member's values for good. Its key, its versions' spans and its facts stay."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from starfeed.control.batch import Batch, transaction
from starfeed.control.erased import mark_erased, resample
from starfeed.control.log import read_logs, remove_entries, write_entries
from starfeed.control.rejects import Selection, read_rejects, update_rejects
from starfeed.formats.readers import Readers
from starfeed.history.entry import Entry, history_order
from starfeed.history.fold import Version
from starfeed.model.envelope import Arrival, ArrivalKind
from starfeed.model.records import Key, key_text
from starfeed.model.star import Dimension, Star
from starfeed.model.values import canonical
from starfeed.pipeline.apply import rebuild
from starfeed.pipeline.redaction import redact
from starfeed.postgres.connection import Connection
from starfeed.postgres.contention import Attempt, without_blocking
from starfeed.postgres.locks import lock_id
from starfeed.settings import Settings
from starfeed.star.versions import read_versions

_TELLING_LENGTH = 3  # a shorter value, such as M, is in any message


@dataclass
class Erased:
    versions: int
    changes: int
    rejects: int


async def erase(
    connection: Connection,
    star: Star,
    settings: Settings,
    dimension: Dimension,
    key: Key,
    on_wait: Callable[[str], None],
) -> Erased:
    """`on_wait` is told who is in the way, for as long as the lock can't be had."""

    async def work(attempt: Attempt) -> Erased:
        # Alone in the warehouse, so that no batch stores a reject between the search and the end.
        await attempt.lock_key(lock_id(star, "schema"))
        async with transaction(connection, star, "erase", locks="") as batch:
            return await _erase(batch, Readers(star, settings), dimension, key)

    erased = await without_blocking(connection, work, on_wait)
    await resample(connection, star, dimension)
    return erased


async def _erase(batch: Batch, readers: Readers, dimension: Dimension, key: Key) -> Erased:
    connection, star, business_key = batch.connection, batch.star, key_text(key)
    log = (await read_logs(connection, star, dimension, {business_key: None}))[business_key]
    (versions,) = await read_versions(connection, star, dimension, [(key, None)])
    suspect = _suspect(key, log)
    changes = len(log)
    log = _blanked(log, versions, batch.batch_id)
    await remove_entries(batch, dimension, {business_key: None})
    await write_entries(batch, dimension, log)
    await rebuild(batch, dimension, [log])
    await mark_erased(batch, dimension, business_key)
    erased = Erased(len(versions), changes, 0)
    async for rejects in read_rejects(connection, star, Selection()):
        pairs = zip(rejects, await redact(batch, readers, rejects, suspect), strict=True)
        changed = [new for old, new in pairs if (new.reason, new.body) != (old.reason, old.body)]
        await update_rejects(batch, changed)
        erased.rejects += len(changed)
    return erased


def _blanked(log: Sequence[Entry], versions: Sequence[Version], batch_id: int) -> list[Entry]:
    """Each version is pinned to its key, or without their values they would merge."""
    for entry in log:
        entry.record = replace(entry.record, values={})
    results = {entry.effective_at: entry for entry in log}  # the last of each tie
    real = [version for version in versions if not version.inferred]
    implied = []
    for version in real:
        at = version.valid_from
        if version is real[0]:  # `first_valid_from` may have put it before its record.
            first = next(time for time, each in results.items() if not each.record.deleted)
            at = first if version.valid_to is None or first < version.valid_to else at
        if (opener := results.get(at)) is None or opener.record.deleted:  # A parent opened it.
            record = replace(log[0].record, time=at, sequence=None, deleted=False)
            opener = Entry(
                record, Arrival(ArrivalKind.IMPLIED, batch_id, None, None, None, None), 0, None, at
            )
            implied.append(opener)
        opener.record = replace(opener.record, pinned_key=version.key)
    return sorted([*log, *implied], key=history_order)


def _suspect(key: Key, log: Sequence[Entry]) -> Callable[[str], bool]:
    """For bodies too broken to show their key: whether one holds the key and one of the values."""
    parts = [canonical(part) for part in key]
    texts = {canonical(v) for entry in log for v in entry.record.values.values() if v is not None}
    values = [text for text in texts if len(text) >= _TELLING_LENGTH]

    def holds(text: str) -> bool:
        return all(_has_word(text, part) for part in parts) and any(v in text for v in values)

    return holds


def _has_word(text: str, word: str) -> bool:
    return re.search(rf"(?<![\w.:-]){re.escape(word)}(?![\w.:-])", text) is not None
