"""Blanks a member's values for good. Its key, its versions' spans and its facts stay."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from starfeed.control.batch import transaction
from starfeed.control.erased import mark_erased, resample
from starfeed.control.log import forget_changes, read_logs, write_changes
from starfeed.control.rejects import Selection, read_rejects, update_rejects
from starfeed.formats.readers import Rereader
from starfeed.history.fold import Version
from starfeed.model.records import Key, Record, member_text
from starfeed.model.star import Dimension, Star
from starfeed.model.values import canonical
from starfeed.pipeline.dimensions import refold
from starfeed.pipeline.redaction import scrub
from starfeed.postgres.connection import Connection
from starfeed.postgres.locks import lock_schema
from starfeed.settings import Settings
from starfeed.star.versions import read_versions

_TELLING_LENGTH = 3  # a shorter value, such as M, is in any message


@dataclass
class Erased:
    versions: int
    changes: int
    rejects: int


async def erase(
    connection: Connection, star: Star, settings: Settings, dimension: Dimension, key: Key
) -> Erased:
    member = member_text(key)
    # Alone in the warehouse, so that no batch stores a reject between the search and the commit.
    async with transaction(connection, star, "erase", lock_schema(star, exclusive=True)) as batch:
        log = (await read_logs(connection, star, dimension, [member]))[member]
        (versions,) = await read_versions(connection, star, dimension, [key])
        suspect = _suspect(key, log)
        _pin(log, versions)
        for change in log:
            change.values = {}
        await forget_changes(batch, dimension, [member])
        await write_changes(batch, dimension, log)
        await refold(batch, dimension, {member: key})
        await mark_erased(batch, dimension, member)
        erased, rereader = Erased(len(versions), len(log), 0), Rereader(star, settings)
        async for rejects in read_rejects(connection, star, Selection()):
            changed = await scrub(batch, rereader, rejects, suspect)
            await update_rejects(batch, changed)
            erased.rejects += len(changed)
    await resample(batch, dimension)
    return erased


def _pin(log: Sequence[Record], versions: Sequence[Version]) -> None:
    """Without their values the versions would merge, and keys that others hold would vanish."""
    results = {change.at: change for change in log}  # the last of each tie
    openers = (change for change in results.values() if not change.deleted)
    for version in versions:
        if not version.inferred:
            next(each for each in openers if each.at >= version.valid_from).pinned_key = version.key


def _suspect(key: Key, log: Sequence[Record]) -> Callable[[bytes], bool]:
    """For bodies too broken to show their key: whether one holds the key and one of the values."""
    parts = [canonical(part) for part in key]
    texts = {canonical(v) for change in log for v in change.values.values() if v is not None}
    values = [text for text in texts if len(text) >= _TELLING_LENGTH]

    def holds(body: bytes) -> bool:
        # Without its NULs, UTF-16 reads as the Latin letters in it.
        text = body.replace(b"\0", b"").decode(errors="replace")
        return all(_has_word(text, part) for part in parts) and any(v in text for v in values)

    return holds


def _has_word(text: str, word: str) -> bool:
    return re.search(rf"(?<![\w.:-]){re.escape(word)}(?![\w.:-])", text) is not None
