"""Asynchronous libraries behind the sandbox's synchronous interface."""

import asyncio
from collections.abc import Coroutine
from multiprocessing.pool import ThreadPool
from typing import Any


def run_blocking(coroutine: Coroutine[Any, Any, None]) -> None:
    """Run `coroutine` to its end, whether or not the caller has an event loop of its own."""
    # Unlike an executor's, this pool's thread is a daemon, so Ctrl-C needn't wait for a download.
    with ThreadPool(1) as pool:
        pool.apply(asyncio.run, (coroutine,))
