"""Keeps erased values out of rejects, those stored and those still to come."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from starfeed.control.batch import Batch
from starfeed.control.erased import erased_columns, to_erased
from starfeed.control.rejects import CONFLICT, Reject, Selection, read_rejects, update_rejects
from starfeed.formats.body.labels import properties_of
from starfeed.formats.interface import Inspection
from starfeed.formats.readers import Readers
from starfeed.model.envelope import REDACTED, Label, QueueOrigin
from starfeed.model.records import Sighting


async def redact(
    batch: Batch,
    readers: Readers,
    rejects: Sequence[Reject],
    suspect: Callable[[str], bool] = lambda _: False,
) -> list[Reject]:
    """The same rejects, with a blanked copy in place of each that has an erased member's record.

    Other records in a body stay, unless it can't be taken apart. Then all of it goes, as it does
    if it shows no key but `suspect` says that it is about the member.
    """
    if not rejects or not batch.has_erased:
        return list(rejects)
    erasable = {name for name, each in batch.star.tables.items() if each.personal or not each.as_of}

    def inspections(reject: Reject) -> list[Inspection]:
        envelope = reject.envelope
        if envelope.origin.queue is None or reject.kind != "no_record":
            return [readers.inspect(envelope)]
        # A message without a record may have been meant for another queue.
        origins = map(QueueOrigin, batch.star.queues)
        return [readers.inspect(replace(envelope, origin=origin)) for origin in origins]

    def survey(reject: Reject) -> tuple[list[Sighting], bool]:
        """Whom it is about, and whether it must go for want of a key that would clear it."""
        first, *others = inspections(reject)
        seen = (sighting for each in (first, *others) for sighting in each.sightings())
        sightings = [each for each in seen if each.subject[0] in erasable]
        has_keys = all(key for (_, key), _ in sightings) and reject.kind != "no_record"
        is_clear = (has_keys and first.is_sound) or not reject.body
        return sightings, not is_clear and suspect(" ".join(e.text for e in (first, *others)))

    def redacted(reject: Reject, sightings: list[Sighting], is_suspect: bool) -> Reject:
        lost = {subject: set(erased[subject]) for subject, _ in sightings if subject in erased}
        for subject, pointers in sightings:
            for pointer in filter(to_the_erased.__contains__, pointers):
                personal = batch.star.tables[subject[0]].personal[pointer.reference]
                lost.setdefault(subject, set()).update(personal)
        for found in inspections(reject) if lost else ():
            if any(subject in lost for subject, _ in found.sightings()):
                if not found.is_sound:
                    return _with_body(reject, b"", {})
                properties = found.properties(lost)
                return _with_body(reject, found.redacted(lost), properties)
        return _with_body(reject, b"", {}) if is_suspect else reject

    # Only the sightings are kept: a page of trees would take far more room than its bytes.
    surveys = []
    for reject in rejects:
        surveys.append(survey(reject))
        await asyncio.sleep(0)  # A small body may unpack to a large one.
    seen = [sighting for sightings, _ in surveys for sighting in sightings]
    erased = await erased_columns(batch, {subject for subject, _ in seen})
    links = [(subject, pointer) for subject, pointers in seen for pointer in pointers]
    to_the_erased = {pointer for _, pointer in await to_erased(batch, links)}
    return [redacted(reject, *found) for reject, found in zip(rejects, surveys, strict=True)]


async def redact_stored(
    batch: Batch, readers: Readers, suspect: Callable[[str], bool] = lambda _: False
) -> int:
    """Gives how many rejects it changed."""
    count = 0
    async for page in read_rejects(batch.connection, batch.star, Selection()):
        rejects = [each for each in page if each.kind != CONFLICT]  # whose entries are blanked
        pairs = zip(rejects, await redact(batch, readers, rejects, suspect), strict=True)
        changed = [new for old, new in pairs if (new.reason, new.body) != (old.reason, old.body)]
        await update_rejects(batch, changed)
        count += len(changed)
    batch.has_erased_facts = False
    return count


def _with_body(reject: Reject, body: bytes, properties: dict[str, Any]) -> Reject:
    gone = "its values are" if body else "the whole body is"
    reason = f"it names an erased member, so {gone} gone; a replay shows what is still wrong"
    headers = properties | properties_of(body) | {REDACTED: True}
    envelope = replace(reject.envelope, body=body, headers=headers.copy, label=Label.of(headers))
    return replace(reject, envelope=envelope, reason=envelope.placed(reason))
