"""Compares a table with a full extract, and makes the ends and returns that it calls for."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from starfeed.control.batch import Batch, transaction
from starfeed.control.extracts import Extract, are_listed, mark_swept, unswept_extracts
from starfeed.control.log import keys_after, read_latest
from starfeed.errors import RejectionError, StarfeedError
from starfeed.model.records import key_text
from starfeed.model.star import Dimension, Star, Table
from starfeed.model.weight import ANY_WEIGHT
from starfeed.pipeline.settle import imply
from starfeed.postgres.connection import Connection, translated
from starfeed.postgres.locks import Claim
from starfeed.star.loading import members_at

_PAGE = 2000


class Comparison(NamedTuple):
    """Of a page of keys."""

    alive: int
    ending: int  # those of them that the extract lacks
    doubtful: list[str]  # which may need an end or a return


async def compare(
    connection: Connection, star: Star, extract: Extract
) -> AsyncIterator[Comparison]:
    async for states in _states(connection, star, extract):
        listed = await are_listed(connection, star, extract, list(states))
        said = {key: each for key, each in zip(states, listed, strict=True) if each is not None}
        yield Comparison(
            sum(is_alive is True for is_alive in states.values()),
            sum(states[key] is True and not is_listed for key, is_listed in said.items()),
            [key for key, is_listed in said.items() if states[key] != is_listed],
        )


async def _states(
    connection: Connection, star: Star, extract: Extract
) -> AsyncIterator[dict[str, bool | None]]:
    """Whether each key was alive at its time. None for a fact that has later records."""
    _, table, at = extract
    if isinstance(table, Dimension):
        async for members in members_at(connection, star, table, at, _PAGE):
            yield {key_text(key): is_alive for key, is_alive in members.items()}
        return
    after = ""
    while keys := await keys_after(connection, star, table, after, _PAGE):
        latest = await read_latest(connection, star, table, keys)
        yield {key: not ended if last < at else None for key, (last, ended) in latest.items()}
        after = keys[-1]


@asynccontextmanager
async def writing(
    connection: Connection,
    star: Star,
    source: str,
    table: Table,
    load_id: int | None = None,
    trial_keys: Iterator[int] | None = None,
) -> AsyncIterator[Batch]:
    """A batch that has no envelopes."""
    claim = Claim.of(star, [table])
    with translated():
        async with transaction(connection, star, source, claim, trial_keys=trial_keys) as batch:
            batch.load_id = load_id
            await batch.lock_tables()
            yield batch


async def sweep(
    connection: Connection, star: Star, source: str, trial_keys: Iterator[int] | None = None
) -> AsyncIterator[Batch]:
    """For each extract that is new, or says more than it did, or whose sweep was cut short."""
    for extract in await unswept_extracts(connection, star):
        load_id, table, at = extract
        async for page in compare(connection, star, extract):
            if not page.doubtful:
                continue
            try:
                async with writing(connection, star, source, table, load_id, trial_keys) as batch:
                    await imply(batch, table, dict.fromkeys(page.doubtful, at), ANY_WEIGHT, False)
            except RejectionError as error:
                raise StarfeedError(
                    f"load {load_id}'s --full can't end or bring back a key: {error.reason}"
                ) from None
            yield batch
        await mark_swept(connection, star, extract)
