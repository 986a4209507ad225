"""What a worker says about itself, in logs and metrics."""

from collections import Counter

import structlog

from starfeed.broker.delivery import ticks
from starfeed.control.batch import Batch
from starfeed.control.incomplete import count_waiting
from starfeed.model.records import CONFLICTS
from starfeed.model.star import Star
from starfeed.operations.status import inferred_members, last_commits, open_rejects
from starfeed.postgres.connection import Connection
from starfeed.telemetry import metrics
from starfeed.worker.intake import Pending

log = structlog.get_logger()


def report_commit(queue: str, pending: Pending, batch: Batch, seconds: float) -> None:
    outcome = pending.intake.outcome
    assert outcome is not None
    loaded = batch.messages - batch.repeats - batch.rejects
    for label, count in zip(metrics.OUTCOMES, (loaded, batch.repeats, batch.rejects), strict=True):
        metrics.MESSAGES.labels(queue, label).inc(count)
    for table, counts in batch.counts.items():
        metrics.count_rows(table, counts)
        if counts[CONFLICTS]:
            log.warning("conflict", queue=queue, table=table, records=counts[CONFLICTS])
    metrics.RECORDS.labels(queue).inc(outcome.records)
    metrics.SKIPPED.labels(queue).inc(batch.skipped)
    metrics.UNREAD.labels(queue).inc(outcome.unread.total())
    metrics.OPEN_REJECTS.labels(queue).inc(batch.rejects)
    metrics.BATCH_MESSAGES.labels(queue).observe(batch.messages)
    metrics.BATCH_SECONDS.labels(queue).observe(seconds)
    metrics.LAST_COMMIT.labels(queue).set_to_current_time()
    if pending.deliveries:
        metrics.LATENCY.labels(queue).observe((ticks() - pending.deliveries[0].received) / 1e6)
    for path in outcome.first_unread:
        log.warning("unread element", queue=queue, path=path)
    for kind, count in Counter(reject.kind for reject in outcome.rejects).items():
        log.warning("rejected", queue=queue, batch_id=batch.batch_id, kind=kind, messages=count)
    log.info(
        "committed",
        queue=queue,
        batch_id=batch.batch_id,
        messages=batch.messages,
        repeats=batch.repeats,
        rejects=batch.rejects,
        seconds=round(seconds, 4),
    )


async def report_backlog(connection: Connection, star: Star, queue: str) -> None:
    """The gauges that other workers and commands change too."""
    metrics.OPEN_REJECTS.labels(queue).set((await open_rejects(connection, star)).get(queue, 0))
    if moment := (await last_commits(connection, star, [queue]))[queue]:
        metrics.LAST_COMMIT.labels(queue).set(moment.timestamp())
    for table, count in (await inferred_members(connection, star)).items():
        if count is not None:
            metrics.INFERRED.labels(table).set(count)
    for table, count in (await count_waiting(connection, star)).items():
        metrics.WAITING.labels(table).set(count)
    metrics.LAST_CHECK.labels(queue).set_to_current_time()
