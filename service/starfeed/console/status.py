"""How the feed is doing right now, for `status` and the console's overview."""

import asyncio
from typing import Any

from starfeed.broker import client as broker
from starfeed.broker.queues import Depth, find
from starfeed.console.display import duration
from starfeed.control.freshness import read_caught_up
from starfeed.control.incomplete import count_waiting
from starfeed.control.rejects import Selection, list_rejects
from starfeed.control.stalls import read_stalls
from starfeed.errors import OutageError, StarfeedError
from starfeed.model.star import Star
from starfeed.operations import status as figures
from starfeed.postgres.connection import Connection, clock
from starfeed.settings import Settings

_BROKER_SECONDS = 3
_BATCHES = 10
_REJECTS = 5


async def gather_status(connection: Connection, star: Star, settings: Settings) -> dict[str, Any]:
    """Without the broker, its figures are None and `broker_error` says why."""
    try:
        depths, broker_error = await _depths(settings, star), None
    except StarfeedError as error:
        depths, broker_error = {}, str(error)
    rejects = await figures.open_rejects(connection, star)
    commits = await figures.last_commits(connection, star, list(star.queues))
    caught_up, stalls = await read_caught_up(connection, star), await read_stalls(connection, star)
    now = await clock(connection)
    queues = []
    for queue, commit in commits.items():
        depth = depths.get(queue)
        queues.append(
            {
                "queue": queue,
                "declared": None if broker_error else depth is not None,
                "waiting": depth.ready if depth else None,
                "consumers": depth.consumers if depth else None,
                "last_commit": commit,
                "age_seconds": (now - commit).total_seconds() if commit else None,
                "caught_up_at": caught_up.get(queue),
                "rejects": rejects.get(queue, 0),
                "stalled": stalls.get(queue),
            }
        )
    return {
        "at": now,
        "broker_error": broker_error,
        "queues": queues,
        "batches": await figures.list_batches(connection, star, _BATCHES),
        "rejects": sum(rejects.values()),
        "latest_rejects": await list_rejects(connection, star, Selection(), _REJECTS),
        "inferred": await figures.inferred_members(connection, star),
        "waiting_facts": await count_waiting(connection, star),
        "unread": await figures.unread_elements(connection, star),
    }


def warnings(status: dict[str, Any]) -> list[str]:
    found = [f"Queue depths are unknown: {error}."] if (error := status["broker_error"]) else []
    for queue in status["queues"]:
        if stall := queue["stalled"]:
            pids = ", ".join(map(str, stall["blocked_by"]))
            cause = (
                f"is waiting for a lock that pid {pids} holds" if pids else "has a slow statement"
            )
            found.append(
                f"The queue {queue['queue']} has been stalled for {duration(stall['seconds'])}, "
                f"with {stall['in_hand']:,} messages in hand: its worker {cause} in PostgreSQL."
            )
    return found


async def _depths(settings: Settings, star: Star) -> dict[str, Depth | None]:
    if not star.queues:
        return {}
    try:
        async with asyncio.timeout(_BROKER_SECONDS), broker.connected(settings.amqp) as client:
            return {queue: await find(client, queue) for queue in star.queues}
    except TimeoutError:
        raise OutageError(broker.SERVER, "no answer") from None
