"""Waits for something other than the database, which ends a session that stays idle."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def keeping_alive(
    check_in: Callable[[], Awaitable[object]], work: Coroutine[Any, Any, T]
) -> T:
    task = asyncio.create_task(work)
    try:
        while not (await asyncio.wait([task], timeout=1))[0]:
            await check_in()
        return task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
