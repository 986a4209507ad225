"""A queue worker's lease on an ordered queue or a stream."""

from datetime import datetime

from starfeed.control import leases
from starfeed.control.batch import Commit, was_committed
from starfeed.control.checkpoints import Position, clear_checkpoint, read_checkpoint, read_position
from starfeed.model.star import Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sessions import evict_stalled
from starfeed.worker.session import Session


class Lease:
    def __init__(self, session: Session, star: Star, queue: str) -> None:
        self._run, self._star, self._queue = session.run, star, queue
        self._holder_idle_at: datetime | None = None

    async def take(self) -> bool:
        async def take(connection: Connection) -> bool:
            await evict_stalled(connection)
            return await leases.take_lease(connection, self._star, self._queue)

        return await self._run(take)

    async def leave(self) -> None:
        await self._run(lambda c: leases.leave_lease(c, self._star, self._queue))

    async def is_holder_idle(self, is_queue_empty: bool) -> bool:
        """Whether another worker has the lease, and has twice had nothing to do or to come."""
        earlier = self._holder_idle_at
        latest = await self._run(lambda c: leases.holder_idle_at(c, self._star, self._queue))
        self._holder_idle_at = latest = latest if is_queue_empty else None
        return bool(earlier and latest and latest > earlier)

    async def check_in(self, is_idle: bool = False) -> None:
        await self._run(lambda c: leases.check_in(c, self._star, is_idle))

    async def position(self) -> Position:
        return await self._run(lambda c: read_position(c, self._star, self._queue))

    async def checkpoint(self) -> bytes:
        return await self._run(lambda c: read_checkpoint(c, self._star, self._queue))

    async def clear_checkpoint(self) -> None:
        await self._run(lambda c: clear_checkpoint(c, self._star, self._queue))

    async def has_moved_on(self, known: Position, unanswered: Commit | None) -> bool:
        """Whether another worker has committed on the queue since this one last did."""
        batch_id = (await self.position()).batch_id
        if unanswered and batch_id == unanswered.batch_id:
            return not await self._run(lambda c: was_committed(c, self._star, unanswered))
        return batch_id != known.batch_id
