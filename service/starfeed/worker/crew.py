"""The queue workers of one process, and their clean stop."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

import structlog

from starfeed.errors import StarfeedError
from starfeed.model.star import Star
from starfeed.settings import Settings
from starfeed.telemetry import metrics
from starfeed.telemetry.endpoints import Snapshot
from starfeed.telemetry.health import Health
from starfeed.telemetry.logs import whereabouts
from starfeed.worker.queue_worker import RETURNS_AT_RISK, QueueWorker
from starfeed.worker.shared import Shared

log = structlog.get_logger()

# Under the 30 s that Kubernetes allows. A batch that is cut short is delivered again.
GRACE_SECONDS = 20


class Crew:
    def __init__(self, settings: Settings, star: Star, queues: Sequence[str], drain: bool) -> None:
        self._shared = Shared(settings, star, Health(queues), drain)
        self._workers = [QueueWorker(self._shared, queue) for queue in queues]
        self._tasks: list[asyncio.Task[None]] = []
        metrics.start_series(star, queues)

    def snapshot(self) -> Snapshot:
        return Snapshot.now(self._shared.health)

    async def run(self) -> None:
        self._tasks = [asyncio.create_task(_supervise(self._shared, w)) for w in self._workers]
        await until_all_end(self._tasks, self.stop)

    def stop(self) -> None:
        """After the batches in hand."""
        asyncio.get_running_loop().call_later(GRACE_SECONDS, self.cancel)
        self._shared.stopping.set()
        for worker in self._workers:
            worker.wake()

    def cancel(self) -> None:
        self._shared.stopping.set()
        for task in self._tasks:
            task.cancel()


async def until_all_end(works: Sequence[Awaitable[None]], stop: Callable[[], None]) -> None:
    """If one fails, the others are asked to stop, and its error is raised once they have."""
    tasks = [asyncio.ensure_future(work) for work in works]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
    stop()
    for outcome in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(outcome, Exception):
            raise outcome


async def _supervise(shared: Shared, worker: QueueWorker) -> None:
    try:
        await worker.run()
    except Exception as error:
        failure = error
        if not isinstance(error, StarfeedError):
            log.error("failed", queue=worker.queue, **whereabouts(error))
            failure = StarfeedError(f"an unforeseen {type(error).__name__}; no message was lost")
        if worker.returns >= RETURNS_AT_RISK and not shared.drain:
            # To exit is to be restarted, and each restart brings these messages nearer the limit.
            log.error("halted", queue=worker.queue, cause=str(failure), returns=worker.returns)
            shared.health.report(worker.queue, "halted; mend the cause in the log, and restart")
            shared.health.finish(worker.queue)
            await shared.stopping.wait()
        raise failure from None
    shared.health.finish(worker.queue)
