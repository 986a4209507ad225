"""Runs work on an event loop: in this process, or in forked ones that use the other cores."""

import asyncio
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from math import inf
from multiprocessing.connection import Connection as Pipe
from pathlib import Path
from typing import Any, Generic, TypeVar

from starfeed.errors import StarfeedError
from starfeed.model.star import Star
from starfeed.settings import Settings

__all__ = ["Child", "Pipe", "complete", "deal", "forked", "processes_for"]

T = TypeVar("T")
# Is given its end of a pipe, for whatever it has to say to its parent or to hear from it.
Work = Callable[[Pipe], Coroutine[Any, Any, T]]

_DEFAULT_PROCESSES = 4  # Each takes up to 100 MB.
_CPU_LIMIT = Path("/sys/fs/cgroup/cpu.max")


def complete(work: Coroutine[Any, Any, T]) -> T:
    # A batch makes many objects and no cycles, and the collector would walk them over and over.
    gc.freeze()
    gc.set_threshold(200_000, 20, 20)
    if sys.platform == "win32":
        return asyncio.run(work)
    import uvloop

    return uvloop.run(work)


def processes_for(jobs: int, settings: Settings, star: Star) -> int:
    """There may be more than cores, since some jobs have little to do."""
    most = 1  # Only on Linux is it safe to fork.
    if sys.platform == "linux":
        cores = min(len(os.sched_getaffinity(0)), _cores_allowed())
        # A hook's module may hold a connection or a thread, which forked processes can't share.
        most = settings.processes or (_DEFAULT_PROCESSES if cores > 1 and not star.hooks else 1)
    return max(1, min(most, jobs))


def _cores_allowed() -> float:
    """By a container's limit."""
    try:
        quota, period = _CPU_LIMIT.read_text().split()
    except OSError:
        return inf
    return inf if quota == "max" else int(quota) / int(period)


def deal(jobs: Sequence[T], hands: int) -> list[Sequence[T]]:
    return [jobs[first::hands] for first in range(hands)]


class Child(Generic[T]):
    """A forked process. It ignores the signals that ask for a stop, and ends with its parent."""

    def __init__(self, work: Work[T]) -> None:
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        self._outcome, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=_live, args=(work, theirs, sender))
        self._process.start()
        theirs.close()
        sender.close()

    async def result(self) -> T:
        loop, is_ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._outcome.fileno(), is_ready.set)
        try:
            await is_ready.wait()
        finally:
            loop.remove_reader(self._outcome.fileno())
        os.set_blocking(self._outcome.fileno(), True)  # The loop has turned that off.
        try:
            outcome: T | _Failure = self._outcome.recv()
        except EOFError:
            raise self._death() from None
        if isinstance(outcome, _Failure):
            raise outcome.error()
        return outcome

    def _death(self) -> StarfeedError:
        self._process.join()
        code = self._process.exitcode or 0
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        advice = "check its memory limit, and " if code == -signal.SIGKILL else ""
        return StarfeedError(
            f"one of its processes {how}; nothing is lost, so {advice}run it again"
        )

    def close(self) -> None:
        self._process.kill()
        self._process.join()


@contextmanager
def forked(works: Iterable[Work[T]]) -> Iterator[list[Child[T]]]:
    """Enter it before any event loop or thread is started."""
    gc.freeze()  # or the collector would copy the pages that the processes share
    with ExitStack() as stack:
        yield [stack.enter_context(closing(Child(work))) for work in works]


class _Failure:
    """What the parent needs of an error. Not every error can be pickled."""

    def __init__(self, error: StarfeedError) -> None:
        self._text, self._exit_code = str(error), error.exit_code

    def error(self) -> StarfeedError:
        error = StarfeedError(self._text)
        error.exit_code = self._exit_code
        return error


def _live(work: Work[object], pipe: Pipe, outcome: Pipe) -> None:
    # A terminal or a service manager sends these to every process, and the parent decides.
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)
    watch = threading.Thread(target=_end_with_parent, daemon=True)
    watch.start()
    try:
        result = complete(work(pipe))
    except StarfeedError as error:
        result = _Failure(error)
    sys.stdout.flush()  # A hook may have printed.
    outcome.send(result)
    watch.join()  # Its other threads may still be asked for something.


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
