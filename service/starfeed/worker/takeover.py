"""Decides from the broker's counts when a worker may consume an ordered queue. No I/O, no clock.

It may once no other consumer holds messages or can get any:

    ready   consumers   own, by the database   the worker
    5       0           any                    takes over
    0       0           0                      takes over
    0       0           1                      waits 3 s: a queue with no leader says the same
    any     1           0                      stops after 5 s: the consumer is a stranger's
    any     1           1, may be alive        waits for the broker to drop it
    5       1           1, dead                takes over, once 2 s show that it takes nothing

A quorum queue goes on counting a lost node's consumer until that node returns.
"""

from starfeed.broker.queues import Depth
from starfeed.control.consumers import Own
from starfeed.errors import ConfigError

_ELECTION_SECONDS = 3.0
_UNTOUCHED_SECONDS = 2.0
# Longer than a consumer is counted after it left, or than a look at the queue in a console takes.
_STRANGER_SECONDS = 5.0


class _Streak:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._since: float | None = None

    def has_lasted(self, is_so: bool, now: float) -> bool:
        if not is_so:
            self._since = None
            return False
        self._since = now if self._since is None else self._since
        return now - self._since >= self._seconds


class Takeover:
    """Is shown the broker's answers in turn. None is one that can't be believed."""

    def __init__(self, queue: str) -> None:
        self._queue = queue
        self._empty = _Streak(_ELECTION_SECONDS)
        self._untouched = _Streak(_UNTOUCHED_SECONDS)
        self._crowded = _Streak(_STRANGER_SECONDS)
        self._ready = 0

    def is_free(self, depth: Depth | None, own: Own, now: float) -> bool:
        self.refuse_strangers(depth, own.consumers, now)
        stays_empty = self._empty.has_lasted(depth == (0, 0), now)
        ready, earlier = depth.ready if depth else 0, self._ready
        self._ready = ready
        is_untouched = self._untouched.has_lasted(ready >= max(1, earlier), now)
        if depth is None or depth.consumers > own.consumers:
            return False
        if depth.consumers:
            return own.are_dead and is_untouched
        return depth.ready > 0 or not own.consumers or stays_empty

    def refuse_strangers(self, depth: Depth | None, own: int, now: float) -> None:
        if self._crowded.has_lasted(depth is not None and depth.consumers > own, now):
            raise ConfigError(
                f"the queue {self._queue!r} has a consumer that is not this warehouse's, and each "
                "would get only some of the messages; give each warehouse a queue of its own, or "
                "find the other with `rabbitmqctl list_consumers` and stop it"
            )
