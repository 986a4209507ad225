"""Holds a consumer's deliveries, and stops reading its socket while they take too many bytes."""

import asyncio

from starfeed.broker.client import Client
from starfeed.broker.delivery import BATCH_BYTES, Delivery
from starfeed.broker.spool import Spool

_MEMORY_BYTES = 2 * BATCH_BYTES
# The broker closes a connection on which a send, of up to two messages, has taken 30 s. So a full
# inbox now and then reads some more, on to the end of a message, and puts that on disk.
_RELIEF_SECONDS = 9
_RELIEF_BYTES = 12 * 2**20
_DISK_BYTES = 2**30


def _first(deliveries: list[Delivery], limit: int) -> tuple[list[Delivery], int]:
    """Those up to the one with which the bodies reach `limit` bytes, and their size."""
    size = 0
    for count, delivery in enumerate(deliveries, 1):
        size += len(delivery.body) or delivery.size()
        if size >= limit:
            return deliveries[:count], size
    return deliveries, size


class Inbox:
    def __init__(self, client: Client) -> None:
        assert client.transport is not None
        self._transport, self._frames = client.transport, client.frames
        self._deliveries: list[Delivery] = []
        self._spool = Spool()
        self._bytes = 0
        self._relief = 0  # bytes that are still to be read although the inbox is full
        self._pause: asyncio.TimerHandle | None = None

    def __len__(self) -> int:
        return len(self._deliveries)

    def add(self, deliveries: list[Delivery]) -> None:
        size = sum([len(delivery.body) or delivery.size() for delivery in deliveries])
        if self._bytes > _MEMORY_BYTES:
            self._relief -= size
            for delivery in deliveries:
                delivery.move_to(self._spool)
        self._deliveries += deliveries
        self._bytes += size
        if self._bytes > _MEMORY_BYTES and self._relief <= 0 and not self._pause:
            self._transport.pause_reading()
            self._stay_paused(asyncio.get_running_loop().time() + _RELIEF_SECONDS)

    def take(self, count: int) -> list[Delivery]:
        """A batch. Some of its bodies may be spooled."""
        batch, size = self.peek(0, count, BATCH_BYTES)
        del self._deliveries[: len(batch)]
        self._bytes -= size
        if self._bytes <= _MEMORY_BYTES:
            self._resume()
        return batch

    def peek(self, start: int, count: int, size: int) -> tuple[list[Delivery], int]:
        return _first(self._deliveries[start : start + count], size)

    def clear(self) -> None:
        self._deliveries, self._bytes = [], 0
        self._resume()

    def _stay_paused(self, until: float) -> None:
        if self._transport.is_closing():
            return
        loop = asyncio.get_running_loop()
        self._frames.reassure()  # The broker's heartbeats are stuck behind its messages.
        self._pause = loop.call_later(0.25, self._stay_paused, until)
        # Past the disk's share, the broker does close the connection, and takes the messages back.
        if loop.time() >= until and self._bytes < _DISK_BYTES:
            self._resume(_RELIEF_BYTES)

    def _resume(self, relief: int = 0) -> None:
        self._relief = relief
        if self._pause:
            self._pause.cancel()
            self._pause = None
            if not self._transport.is_closing():
                self._transport.resume_reading()
