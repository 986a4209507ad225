"""Throughput and freshness over a window, as shapes in a plot that is 100 by 100."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from starfeed.console.display import duration, number
from starfeed.model.star import Star
from starfeed.operations.status import activity, last_commits
from starfeed.postgres.connection import Connection

WINDOWS = {
    "5m": timedelta(minutes=5),
    "1h": timedelta(hours=1),
    "6h": timedelta(hours=6),
    "24h": timedelta(days=1),
    "7d": timedelta(days=7),
}
SLOTS = 60
# Every source that is no queue of the model.
OTHER = "loads and replays"

Series = dict[str, list[float | None]]


@dataclass(frozen=True)
class Trend:
    start: datetime
    step: timedelta
    messages: dict[str, list[int]]  # committed in each slot
    ages: Series  # seconds since the last commit, at the end of each slot; None before the first

    def label(self, slot: int) -> str:
        pattern = "%b %d %H:%M" if self.step * SLOTS >= timedelta(days=1) else "%H:%M:%S"
        return (self.start + slot * self.step).strftime(pattern)


async def read_trend(connection: Connection, star: Star, end: datetime, window: timedelta) -> Trend:
    start, step = end - window, window / SLOTS
    messages = defaultdict(lambda: [0] * SLOTS, {queue: [0] * SLOTS for queue in star.queues})
    commits, first_batches = {}, dict[str, int]()
    for row in await activity(connection, star, start, end, step):
        source, slot = row["source"], row["slot"]
        if row["messages"]:
            messages[source if source in star.queues else OTHER][slot] += row["messages"]
        commits[source, slot] = row["last_commit"]
        first_batches[source] = min(row["first_batch"], first_batches.get(source, 2**63))
    ages: Series = {}
    earlier = await last_commits(connection, star, list(star.queues), first_batches)
    for queue, last in earlier.items():
        ages[queue] = []
        for slot in range(SLOTS):
            last, until = commits.get((queue, slot), last), start + (slot + 1) * step
            ages[queue].append((until - last).total_seconds() if last and last <= until else None)
    return Trend(start, step, dict(messages), ages)


def throughput(trend: Trend) -> dict[str, Any]:
    """Stacked bars, in messages a second."""
    seconds = trend.step.total_seconds()
    totals = [sum(slot) for slot in zip(*trend.messages.values(), strict=True)]
    top = _round_up(max(totals, default=0) / seconds)
    bars, floors = [], [100.0] * SLOTS
    for series, (name, counts) in enumerate(trend.messages.items()):
        for slot, count in enumerate(counts):
            if count:
                height = 100 * count / seconds / top
                floors[slot] -= height
                title = f"{name}: {count:,} in the {duration(seconds)} from {trend.label(slot)}"
                box = {"x": 100 * slot / SLOTS, "y": floors[slot], "height": height}
                bars.append(box | {"series": series, "title": title})
    return _axes(trend, trend.messages, (0, top / 2, top), number) | {
        "bars": bars,
        "width": 80 / SLOTS,
        "total": sum(totals),
    }


def freshness(trend: Trend) -> dict[str, Any]:
    """Lines on a log scale, since one queue is seconds old while another has rested for days."""
    oldest = max((age for ages in trend.ages.values() for age in ages if age), default=0)
    marks = [0, 1, 10, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400, 365 * 86400]
    marks = marks[: max(3, 1 + sum(mark < oldest for mark in marks))]

    def height(age: float) -> float:
        """The marks are evenly spaced, and the scale is logarithmic between them."""
        above = next((n for n, mark in enumerate(marks) if mark > age), len(marks) - 1)
        low, high = math.log1p(marks[above - 1]), math.log1p(marks[above])
        return min(1, (above - 1 + (math.log1p(age) - low) / (high - low)) / (len(marks) - 1))

    lines = [
        " ".join(
            f"{100 * (slot + 1) / SLOTS:.2f},{100 - 100 * height(age):.2f}"
            for slot, age in enumerate(ages)
            if age is not None
        )
        for ages in trend.ages.values()
    ]
    return _axes(trend, trend.ages, marks, duration) | {"lines": lines}


def _axes(
    trend: Trend, names: Iterable[str], marks: Iterable[float], spell: Callable[[float], str]
) -> dict[str, Any]:
    return {
        "legend": list(names),
        "levels": [spell(mark) for mark in marks],
        "times": [trend.label(slot) for slot in range(0, SLOTS + 1, SLOTS // 3)],
    }


def _round_up(value: float) -> float:
    if not value:
        return 1
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10, 20) if step * power >= value)
