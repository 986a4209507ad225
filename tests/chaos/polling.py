"""An incremental reader that polls beside the workers, through every fault."""

import asyncio
import threading
from contextlib import contextmanager, suppress

import asyncpg

from tests.support.reader import Reader

_OUTAGES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)


@contextmanager
def polling(url):
    reader, stopping = Reader(), threading.Event()

    async def poll():
        while not stopping.is_set():
            await asyncio.sleep(0.05)
            with suppress(*_OUTAGES):
                connection = await asyncpg.connect(url)
                try:
                    while not stopping.is_set():
                        await reader.poll(connection)
                        await asyncio.sleep(0.05)
                finally:
                    connection.terminate()

    thread = threading.Thread(target=asyncio.run, args=[poll()])
    thread.start()
    try:
        yield reader
    finally:
        stopping.set()
        thread.join()
