"""Gives rejected envelopes another try, each at its first time and place."""

from collections.abc import AsyncIterator, Callable
from dataclasses import replace

from starfeed.control.conflicts import Loser, loser_of
from starfeed.control.log import read_logs, replace_logs
from starfeed.control.rejects import CONFLICT, Reject, Selection, read_rejects
from starfeed.control.repeats import log_repeats
from starfeed.errors import ConfigError, StarfeedError
from starfeed.formats.readers import Readers
from starfeed.history.ties import party_of
from starfeed.model.star import Star
from starfeed.operations.extracts import sweep, writing
from starfeed.pipeline.ingest import Intake, Outcome, ingest
from starfeed.pipeline.keeping import close_erasure
from starfeed.pipeline.settle import settle
from starfeed.postgres.connection import Connection, clock
from starfeed.settings import Settings


def is_a_choice(reject: Reject) -> bool:
    """To replay it is to prefer it to another record, so that takes its id."""
    return reject.kind == CONFLICT or (reject.kind == "duplicate_key" and not reject.arrival.queue)


async def replay(
    connection: Connection,
    star: Star,
    settings: Settings,
    selection: Selection,
    corrected: bytes | None = None,
    on_skip: Callable[[Reject], None] = lambda _: None,
) -> AsyncIterator[Outcome]:
    readers = Readers(star, settings)
    async for rejects in read_rejects(connection, star, selection, settings.batch_size):
        envelopes = []
        for reject in rejects:
            if is_a_choice(reject) and not selection.ids:
                on_skip(reject)
            elif reject.kind != CONFLICT:
                own = reject.envelope
                envelopes.append(own if corrected is None else replace(own, body=corrected))
            elif corrected is not None:
                raise ConfigError(
                    "a conflict takes no --file; use `load --correct` for a third value"
                )
            else:
                yield await _make_win(connection, readers, reject)
        if envelopes:
            now = await clock(connection)
            intake = Intake("replay", envelopes, now, is_correction=corrected is not None)
            yield await ingest(connection, readers, intake)
    # A row whose key couldn't be read has kept its full extract from ending anything.
    async for _ in sweep(connection, star, "replay"):
        pass


async def _make_win(connection: Connection, readers: Readers, reject: Reject) -> Outcome:
    star, reject_id = readers.star, reject.envelope.reject_id
    assert reject_id is not None
    if not (found := await loser_of(connection, star, reject_id)):
        raise StarfeedError(f"the conflict {reject_id} has been settled meanwhile")
    table, loser = found
    key = loser.business_key
    async with writing(connection, star, "replay", table) as batch:
        await log_repeats(batch, table, [key])
        logs = await read_logs(connection, star, table, {key: None})
        if batch.frozen_before and loser.own_time < batch.frozen_before:
            raise StarfeedError(f"`prune` has frozen the conflict {reject_id}; drop it")
        for entry in party_of(logs[key], lambda each: Loser.of(each) == loser):
            entry.arrival = entry.arrival._replace(corrected_by=batch.batch_id)
        await replace_logs(batch, table, logs)
        await settle(batch, table, [key])
        await close_erasure(batch, readers)
        batch.messages = 1
    return Outcome(batch)
