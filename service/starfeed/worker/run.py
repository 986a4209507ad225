"""The worker: a queue worker for each queue, and a clean stop."""

import asyncio
import signal
from collections.abc import Sequence

import structlog

from starfeed.errors import ConfigError, StarfeedError
from starfeed.model.star import Star
from starfeed.settings import Settings
from starfeed.telemetry import metrics
from starfeed.telemetry.health import Health, endpoints
from starfeed.telemetry.http import serving
from starfeed.telemetry.logs import whereabouts
from starfeed.worker.queue_worker import RETURNS_AT_RISK, QueueWorker, Shared

log = structlog.get_logger()

# Under the 30 s that Kubernetes allows. A batch that is cut short is delivered again.
_GRACE_SECONDS = 20


async def run_worker(settings: Settings, star: Star, queues: Sequence[str], drain: bool) -> None:
    queues = list(dict.fromkeys(queues or star.queues))
    if not queues:
        raise ConfigError("no table in the model has a queue; add one, or use `starfeed load`")
    health = Health(queues)
    shared = Shared(settings, star, health, drain)
    workers = [QueueWorker(shared, queue) for queue in queues]
    metrics.start_series(star, queues)
    metrics.READY.set_function(lambda: not health.unready())
    loop = asyncio.get_running_loop()

    def stop() -> None:
        loop.call_later(0 if shared.stopping.is_set() else _GRACE_SECONDS, cancel)
        shared.stopping.set()
        for worker in workers:
            worker.wake()

    def cancel() -> None:
        for task in tasks:
            task.cancel()

    with serving(settings.metrics_address, endpoints(health), "STARFEED_METRICS_ADDRESS") as url:
        tasks = [asyncio.create_task(_supervise(shared, worker)) for worker in workers]
        for each in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(each, stop)
        log.info("started", queues=queues, model=star.hash, metrics=f"{url}/metrics")
        await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        if not shared.stopping.is_set():
            stop()
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome
    log.info("stopped")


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
