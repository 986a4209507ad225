"""Finds kept messages, makes envelopes of them again, and removes those that are too old."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from starfeed.broker.frames import properties_in
from starfeed.broker.labels import headers_of, label
from starfeed.control.blocks import Kept
from starfeed.control.messages import (
    Block,
    blocks_of,
    kept_queues,
    read_blocks,
    remove_messages,
)
from starfeed.control.retractions import retracted_among
from starfeed.model.envelope import MESSAGES_A_BATCH, UNLABELLED, Envelope, Label, QueueOrigin, Span
from starfeed.model.star import Star
from starfeed.model.times import EPOCH
from starfeed.postgres.connection import Connection, clock


def envelope_of(origin: QueueOrigin, kept: Kept) -> Envelope:
    if not kept.header:
        return Envelope(origin, kept.body, dict, UNLABELLED, kept.received_at)
    if kept.header.startswith(b"{"):
        stored = json.loads(kept.header)
        return Envelope(origin, kept.body, stored.copy, Label.of(stored), kept.received_at)
    properties = properties_in(kept.header)
    said = label(properties.content_type, properties.content_encoding)
    headers = headers_of(properties, kept.routing_key)
    return Envelope(origin, kept.body, headers, said, kept.received_at)


async def _newest_first(
    connection: Connection, star: Star, span: Span
) -> AsyncGenerator[list[tuple[Block, Kept]], None]:
    """A batch at a time, with its replayed messages in their places."""
    found: list[tuple[Block, Kept]] = []
    async for blocks in read_blocks(connection, star, span, newest_first=True):
        for block in blocks:
            if found and found[0][0].batch_id != block.batch_id:
                yield sorted(found, key=lambda each: -each[1].number)
                found = []
            found += [(block, each) for each in block.messages() if span.has(each.received_at)]
    yield sorted(found, key=lambda each: -each[1].number)


async def list_messages(
    connection: Connection, star: Star, span: Span, limit: int | None
) -> list[dict[str, Any]]:
    """Newest first, without their bodies."""
    rows: list[dict[str, Any]] = []
    async with aclosing(_newest_first(connection, star, span)) as batches:
        async for found in batches:
            rows += await _described(connection, star, found[: limit and limit - len(rows)])
            if len(rows) == limit:
                break
    return rows


async def find_message(
    connection: Connection, star: Star, number: int
) -> tuple[dict[str, Any], Envelope] | None:
    for block in await blocks_of(connection, star, number // MESSAGES_A_BATCH):
        for kept in block.messages():
            if kept.number == number:
                [described] = await _described(connection, star, [(block, kept)])
                return described, envelope_of(QueueOrigin(block.queue), kept)
    return None


async def _described(
    connection: Connection, star: Star, found: list[tuple[Block, Kept]]
) -> list[dict[str, Any]]:
    retracted = await retracted_among(connection, star, [kept.number for _, kept in found])
    return [
        {
            "message_number": kept.number,
            "queue": block.queue,
            "received_at": kept.received_at,
            "batch_id": block.batch_id,
            "bytes": len(kept.body),
            "replayed": block.kept_by != block.batch_id,
            "retracted": kept.number in retracted,
            "erased": not kept.body,
        }
        for block, kept in found
    ]


async def expire(connection: Connection, star: Star, queue: str) -> bool:
    """Some of this queue's, and of those that have left the model. True if there may be more."""
    now, removed = await clock(connection), 0
    for name in await kept_queues(connection, star):
        span = star.retention(name)
        if span is not None and (name == queue or name not in star.queues):
            removed += await remove_messages(connection, star, name, now - min(span, now - EPOCH))
    return removed > 0
