"""What the queue workers of one process have in common, and how they end."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from starfeed.model.star import Star
from starfeed.settings import Settings
from starfeed.telemetry.health import Health


class DoneError(Exception):
    """The queue worker was told to stop, or has drained its queue."""


@dataclass
class Shared:
    settings: Settings
    star: Star
    health: Health
    drain: bool
    stopping: asyncio.Event = field(default_factory=asyncio.Event)

    async def pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.stopping.wait()
                raise DoneError
