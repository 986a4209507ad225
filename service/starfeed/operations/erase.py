"""Blanks a member's values for good, and its facts' personal columns. Keys and spans stay."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from starfeed.control.batch import Batch, TrialError, transaction
from starfeed.control.erased import erased_among, mark_erased, resample
from starfeed.control.log import read_logs, replace_logs
from starfeed.control.mentions import with_unreadable_key
from starfeed.control.pointers import facts_pointing
from starfeed.control.repeats import log_repeats
from starfeed.errors import ConfigError
from starfeed.formats.readers import Readers
from starfeed.history.entry import Entry, history_order
from starfeed.history.fold import Version
from starfeed.model.envelope import Arrival, ArrivalKind
from starfeed.model.records import Key, key_text
from starfeed.model.star import Dimension, Star, Table
from starfeed.model.values import canonical
from starfeed.pipeline.erasure import erase_stored
from starfeed.pipeline.keeping import close_erasure
from starfeed.pipeline.redaction import redact_stored
from starfeed.postgres.connection import Connection
from starfeed.postgres.contention import Attempt, without_blocking
from starfeed.postgres.locks import lock_id
from starfeed.settings import Settings
from starfeed.star.versions import read_versions

_TELLING_LENGTH = 3  # a shorter value, such as M, is in any message
_PAGE_FACTS = 2000


@dataclass
class Erasure:
    versions: int = 0
    changes: int = 0
    facts: int = 0
    messages: int = 0
    rejects: int = 0
    # What may still hold its values, beside its key.
    remaining_columns: list[str] = field(default_factory=list)
    unreadable_messages: int = 0


async def erase(
    connection: Connection,
    star: Star,
    settings: Settings,
    dimension: Dimension,
    key: Key,
    on_wait: Callable[[str], None],
    unseen: bool = False,
    dry_run: bool = False,
) -> Erasure:
    """`on_wait` is told who is in the way, for as long as the lock can't be had."""

    async def work(attempt: Attempt) -> Erasure:
        # Alone in the warehouse, so that no batch stores a reject between the search and the end.
        await attempt.lock_key(lock_id(star, "schema"))
        with suppress(TrialError):
            async with transaction(connection, star, "erase", None, is_trial=dry_run) as batch:
                erasure = await _erase(batch, Readers(star, settings), dimension, key, unseen)
        return erasure

    erasure = await without_blocking(connection, work, on_wait)
    if not dry_run:
        await resample(connection, star, [dimension, *_personal_facts(star, dimension)])
    return erasure


def _personal_facts(star: Star, dimension: Dimension) -> list[Table]:
    return [*{fact: None for fact, each in star.pointing_at(dimension) if each in fact.personal}]


async def _erase(
    batch: Batch, readers: Readers, dimension: Dimension, key: Key, unseen: bool
) -> Erasure:
    connection, star, business_key = batch.connection, batch.star, key_text(key)
    was_erased = await erased_among(batch, [(dimension.table, business_key)])
    await mark_erased(batch, dimension, business_key)
    await log_repeats(batch, dimension, [business_key])
    [log] = (await read_logs(connection, star, dimension, {business_key: None})).values()
    [retracted] = (
        await read_logs(connection, star, dimension, {business_key: None}, "retracted")
    ).values()
    [versions] = await read_versions(connection, star, dimension, [(key, None)])
    erasure = Erasure(len(versions), len(log) + len(retracted))
    suspicion = _Suspicion(key, [*log, *retracted])
    for entry in retracted:  # Its key may have passed to a version that is now pinned to it.
        entry.record = replace(entry.record, pinned_key=None)
    await replace_logs(batch, dimension, {business_key: retracted}, "retracted")
    await replace_logs(batch, dimension, {business_key: _pinned(log, versions, batch.batch_id)})
    await erase_stored(batch, dimension, [business_key])
    erasure.facts = await _erase_facts(batch, dimension, business_key)
    erasure.rejects = await redact_stored(batch, readers, suspicion.holds)
    erasure.messages = await close_erasure(batch, readers)
    if not (unseen or was_erased or erasure != Erasure()):
        raise ConfigError(
            f"{dimension.name} has never had that key; check it, or pass --unseen to blank "
            "whatever arrives for it"
        )
    erasure.remaining_columns = _remaining_columns(star, dimension)
    unreadable: set[int] = set()
    for table in (dimension, *_personal_facts(star, dimension)):
        unreadable |= await with_unreadable_key(batch, table)
    erasure.unreadable_messages = len(unreadable - batch.erased_messages) + suspicion.cleared
    return erasure


async def _erase_facts(batch: Batch, dimension: Dimension, member: str) -> int:
    count = 0
    for fact in _personal_facts(batch.star, dimension):
        own = [each for each in fact.personal if each.dimension == dimension.name]
        keys = await facts_pointing(batch, fact, own, member)
        for start in range(0, len(keys), _PAGE_FACTS):
            await erase_stored(batch, fact, keys[start : start + _PAGE_FACTS])
        count += len(keys)
    return count


def _remaining_columns(star: Star, dimension: Dimension) -> list[str]:
    """The text columns of the facts that point at it, but for keys and personal ones."""
    found = {
        f"{fact.table}.{name}": None
        for fact, _ in star.pointing_at(dimension)
        for name, each in fact.all_fields.items()
        if fact.as_of and each.type == "text" and not each.personal
        if name not in (*fact.row_key, *(n for other in fact.references for n in other.fields))
    }
    return list(found)


def _pinned(log: Sequence[Entry], versions: Sequence[Version], batch_id: int) -> list[Entry]:
    """Each version is pinned to its key, or without their values they would merge."""
    results = {entry.effective_at: entry for entry in log}  # the last of each tie
    real = [version for version in versions if not version.inferred]
    implied = []
    for version in real:
        at = version.valid_from
        if version is real[0]:  # `first_valid_from` may have put it before its record.
            first = next(time for time, each in results.items() if not each.record.deleted)
            at = first if version.valid_to is None or first < version.valid_to else at
        if (opener := results.get(at)) is None or opener.record.deleted:  # A parent opened it.
            record = replace(log[0].record, time=at, sequence=None, deleted=False, until=None)
            opener = Entry(
                record, Arrival(ArrivalKind.IMPLIED, batch_id, None, None, None, None), 0, None, at
            )
            implied.append(opener)
        opener.record = replace(opener.record, pinned_key=version.key)
    return sorted([*log, *implied], key=history_order)


class _Suspicion:
    """For bodies too broken to show their key: whether one holds the key and one of the values."""

    def __init__(self, key: Key, log: Sequence[Entry]) -> None:
        self._parts = [canonical(part) for part in key]
        texts = {canonical(v) for each in log for v in each.record.values.values() if v is not None}
        self._values = [text for text in texts if len(text) >= _TELLING_LENGTH]
        self.cleared = 0

    def holds(self, text: str) -> bool:
        has_key = all(_has_word(text, part) for part in self._parts)
        is_suspect = has_key and any(value in text for value in self._values)
        self.cleared += not is_suspect
        return is_suspect


def _has_word(text: str, word: str) -> bool:
    return re.search(rf"(?<![\w.:-]){re.escape(word)}(?![\w.:-])", text) is not None
