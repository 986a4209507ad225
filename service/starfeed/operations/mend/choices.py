"""The ways to choose what a retraction covers. Each prints as the flags that give it."""

from dataclasses import dataclass
from datetime import datetime
from shlex import join

from starfeed.control import retractions
from starfeed.control.audit import batches_of_load, unkept_batches
from starfeed.control.messages import blocks_kept_by, read_blocks
from starfeed.errors import StarfeedError
from starfeed.model.envelope import Span
from starfeed.model.records import Key, key_text
from starfeed.model.star import Star, Table
from starfeed.model.values import canonical
from starfeed.operations.messages import find_message
from starfeed.postgres.connection import Connection

_PAGE_BATCHES = 20


@dataclass(frozen=True)
class Messages:
    numbers: tuple[int, ...]

    def __str__(self) -> str:
        return " ".join(f"--message {number}" for number in sorted(self.numbers))

    async def cover(self, connection: Connection, star: Star, retraction_id: int) -> None:
        logged = await retractions.with_records(connection, star, self.numbers)
        for number in self.numbers:
            if number not in logged and not await find_message(connection, star, number):
                raise StarfeedError(
                    f"there is no message {number}, or it is a reject; see `messages list`"
                )
        await retractions.cover_messages(connection, star, retraction_id, self.numbers)


@dataclass(frozen=True)
class OneBatch:
    batch_id: int

    def __str__(self) -> str:
        return f"--batch {self.batch_id}"

    async def cover(self, connection: Connection, star: Star, retraction_id: int) -> None:
        await retractions.cover_batches(connection, star, retraction_id, [self.batch_id])
        async for block in blocks_kept_by(connection, star, self.batch_id):
            numbers = [kept.number for kept in block.messages()]
            await retractions.cover_messages(connection, star, retraction_id, numbers)


@dataclass(frozen=True)
class OneLoad:
    load_id: int

    def __str__(self) -> str:
        return f"--load {self.load_id}"

    async def cover(self, connection: Connection, star: Star, retraction_id: int) -> None:
        batch_ids = await batches_of_load(connection, star, self.load_id)
        await _cover_batches(connection, star, retraction_id, batch_ids)


@dataclass(frozen=True)
class Received:
    span: Span

    def __str__(self) -> str:
        given = {name: value for name, value in vars(self.span).items() if value is not None}
        return " ".join(join([f"--{name}", canonical(value)]) for name, value in given.items())

    async def cover(self, connection: Connection, star: Star, retraction_id: int) -> None:
        """A message that isn't kept counts as received when its batch began."""
        async for blocks in read_blocks(connection, star, self.span):
            for block in blocks:
                numbers = [m.number for m in block.messages() if self.span.has(m.received_at)]
                await retractions.cover_messages(connection, star, retraction_id, numbers)
        batch_ids = await unkept_batches(connection, star, self.span)
        await _cover_batches(connection, star, retraction_id, batch_ids)


@dataclass(frozen=True)
class OneKey:
    table: Table
    key: Key
    at: datetime | None = None

    def __str__(self) -> str:
        at = ["--at", canonical(self.at)] if self.at else []
        return join([self.table.table, *map(canonical, self.key), *at])

    async def cover(self, connection: Connection, star: Star, retraction_id: int) -> None:
        await retractions.cover_key(
            connection, star, retraction_id, self.table, key_text(self.key), self.at
        )


Choice = Messages | OneBatch | OneLoad | Received | OneKey


async def _cover_batches(
    connection: Connection, star: Star, retraction_id: int, batch_ids: list[int]
) -> None:
    for start in range(0, len(batch_ids), _PAGE_BATCHES):
        page = batch_ids[start : start + _PAGE_BATCHES]
        await retractions.cover_batches(connection, star, retraction_id, page)
