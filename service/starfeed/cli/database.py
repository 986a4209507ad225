"""Opens the warehouse for a command."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starfeed.control.stored import read_star, read_stored, require_current
from starfeed.model.star import Star
from starfeed.postgres.connection import Connection, connected, require_zone
from starfeed.settings import Settings


@asynccontextmanager
async def for_reading(settings: Settings, star: Star) -> AsyncIterator[tuple[Connection, Star]]:
    """With the model that the tables follow, whatever the model file says by now."""
    async with connected(settings.database) as connection:
        stored = await read_star(connection, star)
        await require_zone(connection, stored.file.warehouse.timezone)
        yield connection, stored


@asynccontextmanager
async def for_writing(settings: Settings, star: Star) -> AsyncIterator[Connection]:
    async with connected(settings.database) as connection:
        await require_zone(connection, star.file.warehouse.timezone)
        require_current(await read_stored(connection, star), star, settings.key_range)
        yield connection
