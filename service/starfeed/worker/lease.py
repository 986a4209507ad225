"""A queue worker's lease on an ordered queue."""

from datetime import datetime

from starfeed.broker.consumer import Consumer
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

    async def take_over(self, consumer: Consumer) -> bool:
        """The last worker's messages return to the queue only once its consumer is gone."""
        if (await consumer.depth()).consumers or not await self.take():
            return False
        if (await consumer.depth()).consumers:
            await self._run(lambda c: leases.leave_lease(c, self._star, self._queue))
            return False
        return True

    async def is_drained_by_another(self, consumer: Consumer) -> bool:
        """Whether the holder has twice had nothing to do on an empty queue."""
        earlier = self._holder_idle_at
        latest = await self._run(lambda c: leases.holder_idle_at(c, self._star, self._queue))
        self._holder_idle_at = latest = None if (await consumer.depth()).ready else latest
        return bool(earlier and latest and latest > earlier)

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
