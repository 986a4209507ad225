"""Publish to commit under steady traffic.

Queues are first in, first out, so the counts in a tool's `committed` events say which commit held
each message. Both ends are read from this machine's clock.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from statistics import quantiles

import pika

from benchmarks import checks
from benchmarks.bench import Bench
from benchmarks.errors import InvalidRun
from benchmarks.expected import Star, expected_star
from benchmarks.queues import QUEUES, Messages
from benchmarks.tools import DBT, DLT, RELEASE, STARFEED, Tool, events, failure, started
from benchmarks.trial import fresh_trial
from starfeed.sandbox.traffic import generate

_RATE = 1000
_WARM_UP = 2000  # messages that are published first, and not counted
_PATIENCE_SECONDS = 120


def run(bench: Bench) -> None:
    case = timed(bench, bench.size)
    latest = (checks.current_customers, checks.facts_without_keys)
    bench.measure(
        {
            "starfeed": partial(case, STARFEED),
            "starfeed 0.1": partial(case, RELEASE),
            "dlt": partial(case, replace(DLT, checks=latest)),
            "dbt": partial(case, replace(DBT, checks=latest)),
        }
    )
    bench.compare("starfeed: p50", "dlt: p50", "dbt: p50", best=min)
    bench.compare("starfeed: p99", "dlt: p99", "dbt: p99", best=min, at_most=0.1)
    bench.compare("starfeed: p99", "starfeed 0.1: p99", at_most=1)


def timed(bench: Bench, size: int) -> Callable[..., dict[str, float]]:
    """Gives what measures a tool's percentiles."""
    messages = list(generate(_WARM_UP + size, bench.seed))
    return partial(_percentiles, bench, messages, expected_star(messages))


def _percentiles(bench: Bench, messages: Messages, star: Star, tool: Tool) -> dict[str, float]:
    with fresh_trial(bench.servers, tool) as trial:
        with started(tool.follow, trial.settings) as (process, log):

            def wait_for(event: str, is_enough: Callable[[list[dict]], bool]) -> list[dict]:
                deadline = time.monotonic() + _PATIENCE_SECONDS
                while not is_enough(found := events(log.read_text(), event)):
                    if process.poll() is not None:
                        raise failure(process, log)
                    if time.monotonic() > deadline:
                        raise InvalidRun(f"the log has too few `{event}` events")
                    time.sleep(0.5)
                return found

            wait_for("consuming", lambda found: len(found) >= len(QUEUES))
            trial.cursor.execute("CHECKPOINT")
            published = _publish_steadily(trial.amqp_url, messages)
            commits = wait_for(
                "committed", lambda found: sum(c["messages"] for c in found) >= len(messages)
            )
            process.terminate()
            process.wait()
        trial.check(star)
    committed = defaultdict(list)
    for commit in reversed(commits):
        moment = datetime.fromisoformat(commit["timestamp"]).timestamp()
        committed[commit["queue"]] += [moment] * commit["messages"]
    waits = [committed[q].pop() - sent for (q, _), sent in zip(messages, published, strict=True)]
    cuts = quantiles(waits[_WARM_UP:], n=100, method="inclusive")
    return {"p50": 1000 * cuts[49], "p99": 1000 * cuts[98]}


def _publish_steadily(amqp_url: str, messages: Messages) -> list[float]:
    """Returns when each message was due, so that a stalled publisher hides no delay."""
    persistent = pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent)
    with pika.BlockingConnection(pika.URLParameters(amqp_url)) as connection:
        channel, start = connection.channel(), time.time()
        moments = [start + number / _RATE for number in range(len(messages))]
        for (queue, body), due in zip(messages, moments, strict=True):
            time.sleep(max(0, due - time.time()))
            channel.basic_publish("", queue, body, persistent)
    return moments
