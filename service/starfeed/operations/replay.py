"""Gives rejected envelopes another try, each at its first time and place."""

from collections.abc import AsyncIterator
from dataclasses import replace

from starfeed.control.rejects import Selection, read_rejects
from starfeed.formats.readers import Readers
from starfeed.model.star import Star
from starfeed.operations.status import clock
from starfeed.pipeline.ingest import Intake, Outcome, ingest
from starfeed.postgres.connection import Connection
from starfeed.settings import Settings


async def replay(
    connection: Connection,
    star: Star,
    settings: Settings,
    selection: Selection,
    corrected: bytes | None = None,
) -> AsyncIterator[Outcome]:
    readers = Readers(star, settings)
    async for rejects in read_rejects(connection, star, selection, settings.batch_size):
        envelopes = [reject.envelope for reject in rejects]
        if corrected is not None:
            envelopes = [replace(envelope, body=corrected) for envelope in envelopes]
        now = await clock(connection)
        intake = Intake("replay", envelopes, now, is_correction=corrected is not None)
        yield await ingest(connection, readers, intake)
