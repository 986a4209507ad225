"""A crew in a forked process, which the first process gives orders to over a pipe."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum, auto

from starfeed.errors import StarfeedError
from starfeed.processes import Child, Pipe
from starfeed.telemetry.endpoints import Snapshot
from starfeed.telemetry.health import Health
from starfeed.worker.crew import GRACE_SECONDS, Crew

_ANSWER_SECONDS = 2


class _Order(Enum):
    START = auto()
    STOP = auto()
    CANCEL = auto()
    REPORT = auto()  # the only one that is answered


class RemoteCrew:
    """Stands for it in the first process."""

    def __init__(self, child: Child[None], queues: Sequence[str]) -> None:
        self._child = child
        self._last = Snapshot(Health(queues))
        self._asking = threading.Lock()  # Each request to the endpoints has its own thread.
        self._is_owed = False
        self._is_overdue = asyncio.Event()

    def snapshot(self) -> Snapshot:
        """If it doesn't answer, its last one. That shows no progress once it is old enough."""
        pipe = self._child.pipe
        with self._asking, suppress(EOFError, OSError):
            if self._is_owed:
                if not pipe.poll():
                    return self._last
                self._last = pipe.recv()
            pipe.send(_Order.REPORT)
            self._is_owed = not pipe.poll(_ANSWER_SECONDS)
            if not self._is_owed:
                self._last = pipe.recv()
        return self._last

    async def run(self) -> None:
        self._order(_Order.START)
        result = asyncio.create_task(self._child.result())
        overdue = asyncio.create_task(self._is_overdue.wait())
        await asyncio.wait([result, overdue], return_when=asyncio.FIRST_COMPLETED)
        overdue.cancel()
        if not result.done():
            result.cancel()
            raise StarfeedError("one of its processes didn't stop, and was killed; nothing is lost")
        result.result()

    def stop(self) -> None:
        self._order(_Order.STOP)
        self._allow(GRACE_SECONDS + _ANSWER_SECONDS)

    def cancel(self) -> None:
        self._order(_Order.CANCEL)
        self._allow(_ANSWER_SECONDS)

    def _allow(self, seconds: float) -> None:
        asyncio.get_running_loop().call_later(seconds, self._is_overdue.set)

    def _order(self, order: _Order) -> None:
        with suppress(OSError):  # If it has died, `run` says so.
            self._child.pipe.send(order)


async def obey(make_crew: Callable[[], Crew], pipe: Pipe) -> None:
    """Is the forked process's work."""
    crew, loop, may_start = make_crew(), asyncio.get_running_loop(), asyncio.Event()
    actions = {_Order.START: may_start.set, _Order.STOP: crew.stop, _Order.CANCEL: crew.cancel}

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                if (order := pipe.recv()) is _Order.REPORT:
                    pipe.send(crew.snapshot())
                    continue
                with suppress(RuntimeError):  # The loop is closed once the crew has ended.
                    loop.call_soon_threadsafe(actions[order])

    threading.Thread(target=listen, daemon=True).start()
    await may_start.wait()
    await crew.run()
