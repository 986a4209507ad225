"""Works out when a consumer has committed all that the broker held at some time. No I/O.

The broker counts only the messages that it hasn't sent, and others may still be on their way. Those
have come by its next answer. So:

    asked at   not sent   received   is caught up to that time once it has committed
    10         500        4,000      4,700: the 500, and all that it had received at 12
    12         300        4,200      known at the next answer
"""

from collections import deque
from typing import NamedTuple

from starfeed.broker.consumer import Answer

_TRAILING_TICKS = 500_000


class _Goal(NamedTuple):
    answer: Answer
    messages: int


class Freshness:
    def __init__(self) -> None:
        self._last: Answer | None = None
        self._goals: deque[_Goal] = deque()

    def see(self, answer: Answer) -> None:
        if last := self._last:
            if answer.asked < last.asked + _TRAILING_TICKS:
                return
            self._goals.append(_Goal(last, answer.received + last.depth.ready))
        self._last = answer

    def reached(self, committed: int) -> Answer | None:
        """The latest answer to which it is newly caught up."""
        met = [goal for goal in self._goals if goal.messages <= committed]
        while met and self._goals and self._goals[0].answer.asked <= met[-1].answer.asked:
            self._goals.popleft()
        return met[-1].answer if met else None
