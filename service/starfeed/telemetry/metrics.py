"""Every metric, declared once. Labels come from the model, never from a message."""

import platform
from collections.abc import Iterable
from importlib.metadata import version

import prometheus_client
from prometheus_client import Counter, Gauge, Histogram

from starfeed.model.records import ACTIONS
from starfeed.model.star import Star

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_QUEUE, _TABLE = ["queue"], ["table"]
OUTCOMES = ("loaded", "repeated", "rejected")
SERVERS = ("postgresql", "rabbitmq")

MESSAGES = Counter("starfeed_messages", "Messages committed.", ["queue", "outcome"])
ROWS = Counter("starfeed_rows", "Rows written.", ["table", "action"])
# The counts of a batch that aren't plain writes.
TABLE_EVENTS = {
    "unchanged": Counter("starfeed_unchanged_records", "Records that changed no row.", _TABLE),
    "late": Counter("starfeed_late_changes", "Records that came after a newer one.", _TABLE),
    "repointed": Counter("starfeed_repointed_rows", "Rows moved to another version.", _TABLE),
    "ignored": Counter("starfeed_ignored_changes", "Changes to type 0 columns.", _TABLE),
}
RECORDS = Counter("starfeed_records", "Records that loaded messages gave.", _QUEUE)
SKIPPED = Counter("starfeed_skipped_records", "Records that `where` passed over.", _QUEUE)
UNREAD = Counter("starfeed_unread_elements", "Elements that the model doesn't read.", _QUEUE)
RECONNECTS = Counter("starfeed_reconnects", "Attempts to reach a server again.", ["server"])
DEADLOCKS = Counter("starfeed_deadlocks", "Transactions tried again after a deadlock.")
BATCH_MESSAGES = Histogram(
    "starfeed_batch_messages",
    "Messages in a batch.",
    _QUEUE,
    buckets=(1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2000, 5000, 20_000),
)
BATCH_SECONDS = Histogram(
    "starfeed_batch_duration_seconds", "Time to read and commit a batch.", _QUEUE, buckets=_SECONDS
)
LATENCY = Histogram(
    "starfeed_commit_latency_seconds",
    "From receipt to commit, for the oldest message of each batch.",
    _QUEUE,
    buckets=_SECONDS,
)
LAST_COMMIT = Gauge(
    "starfeed_last_commit_timestamp_seconds",
    "When the queue last had a commit; 0 if never.",
    _QUEUE,
)
# Waiting for a lock is healthy for as long as it takes, and the queue's gauges stand still.
LAST_CHECK = Gauge(
    "starfeed_last_check_timestamp_seconds",
    "When this worker last refreshed the queue's gauges from the database; 0 if never.",
    _QUEUE,
)
QUEUE_DEPTH = Gauge("starfeed_queue_depth", "Messages that wait in the broker.", _QUEUE)
IN_HAND = Gauge("starfeed_messages_in_hand", "Messages received and not yet committed.", _QUEUE)
STALLED = Gauge(
    "starfeed_stalled_seconds", "How long it has been waiting for PostgreSQL; 0 under 5 s.", _QUEUE
)
ACTIVE = Gauge("starfeed_active", "1 while consuming the queue, 0 on standby or away.", _QUEUE)
RETURNS = Gauge(
    "starfeed_delivery_returns", "How often the broker took back the message in hand.", _QUEUE
)
# `endpoints.py` gives it its value.
READY = Gauge("starfeed_ready", "1 while both servers answer for every queue.")
OPEN_REJECTS = Gauge("starfeed_open_rejects", "Messages that are still rejected.", _QUEUE)
INFERRED = Gauge("starfeed_inferred_members", "Members that wait for their first record.", _TABLE)
WAITING = Gauge("starfeed_waiting_facts", "Facts that have no rows until more arrives.", _TABLE)
BUILD = Gauge("starfeed_build_info", "Always 1.", ["version", "python", "model"])


def start_series(star: Star, queues: Iterable[str]) -> None:
    """A series that first appears with its first event hides that event from rate()."""
    BUILD.labels(version("starfeed"), platform.python_version(), star.hash).set(1)
    for server in SERVERS:
        RECONNECTS.labels(server)
    for queue in queues:
        for outcome in OUTCOMES:
            MESSAGES.labels(queue, outcome)
        for metric in (
            *(RECORDS, SKIPPED, UNREAD, BATCH_MESSAGES, BATCH_SECONDS, LATENCY),
            *(LAST_COMMIT, LAST_CHECK, QUEUE_DEPTH, ACTIVE, RETURNS, OPEN_REJECTS),
        ):
            metric.labels(queue)
    for table in star.tables:
        count_rows(table, dict.fromkeys(ACTIONS, 0))
    count_rows("dim_date", {"inserted": 0})
    for dimension in star.dimensions.values():
        INFERRED.labels(dimension.table)
    for fact in star.facts.values():
        WAITING.labels(fact.table)


def count_rows(table: str, counts: dict[str, int]) -> None:
    for action in counts.keys() & ACTIONS:
        count, event = counts[action], TABLE_EVENTS.get(action)
        (event.labels(table) if event else ROWS.labels(table, action)).inc(count)
