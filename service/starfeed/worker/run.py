"""The worker: its queues dealt out to processes, their endpoints, and its signals."""

import asyncio
import signal
from collections.abc import Sequence
from functools import partial

import structlog

from starfeed.errors import ConfigError
from starfeed.model.star import Star
from starfeed.processes import complete, deal, forked, processes_for
from starfeed.settings import Settings
from starfeed.telemetry.endpoints import endpoints
from starfeed.telemetry.http import serving
from starfeed.worker.crew import Crew, until_all_end
from starfeed.worker.remote import RemoteCrew, obey

log = structlog.get_logger()


def run_worker(settings: Settings, star: Star, queues: Sequence[str], drain: bool) -> None:
    queues = list(dict.fromkeys(queues or star.queues))
    if not queues:
        raise ConfigError("no table in the model has a queue; add one, or use `starfeed load`")
    for queue in queues:
        star.fed_by(queue)  # Refuses a name that is not in the model.
    own, *shares = deal(queues, processes_for(len(queues), settings, star))
    crew_for = partial(Crew, settings, star, drain=drain)
    with forked(partial(obey, partial(crew_for, share)) for share in shares) as children:
        crews: list[Crew | RemoteCrew] = [crew_for(own), *map(RemoteCrew, children, shares)]
        complete(_lead(settings, star, queues, crews))
    log.info("stopped")


async def _lead(
    settings: Settings, star: Star, queues: Sequence[str], crews: Sequence[Crew | RemoteCrew]
) -> None:
    is_stopping = False

    def stop() -> None:
        nonlocal is_stopping
        is_stopping = True
        for crew in crews:
            crew.stop()

    def on_signal() -> None:
        for crew in crews if is_stopping else ():
            crew.cancel()
        stop()

    for each in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(each, on_signal)
    application = endpoints(lambda: [crew.snapshot() for crew in crews])
    with serving(settings.metrics_address, application, "STARFEED_METRICS_ADDRESS") as url:
        facts = {"queues": queues, "processes": len(crews), "model": star.hash}
        log.info("started", **facts, metrics=f"{url}/metrics")
        await until_all_end([crew.run() for crew in crews], stop)
