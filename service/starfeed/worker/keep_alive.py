"""Waits for something other than the database, which ends a session that stays idle."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from starfeed.control import leases
from starfeed.model.star import Star
from starfeed.worker.session import Session

T = TypeVar("T")


async def keeping_alive(session: Session, star: Star, work: Coroutine[Any, Any, T]) -> T:
    task = asyncio.create_task(work)
    try:
        while not (await asyncio.wait([task], timeout=1))[0]:
            await session.run(lambda c: leases.check_in(c, star))
        return task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
