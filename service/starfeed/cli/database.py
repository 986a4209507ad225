"""Opens the warehouse for a command."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starfeed.model.star import Star
from starfeed.settings import Settings
from starfeed.warehouse.connection import Connection, connected
from starfeed.warehouse.stored import read_star, read_stored, require_current


@asynccontextmanager
async def for_reading(settings: Settings, star: Star) -> AsyncIterator[tuple[Connection, Star]]:
    """With the model that the tables follow, whatever the model file says by now."""
    async with connected(settings.database) as connection:
        yield connection, await read_star(connection, star)


@asynccontextmanager
async def for_writing(settings: Settings, star: Star) -> AsyncIterator[Connection]:
    async with connected(settings.database) as connection:
        require_current(await read_stored(connection, star), star, settings.key_range)
        yield connection
