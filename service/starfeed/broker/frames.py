"""Hands deliveries to the consumer as they come off the socket.

aiormq spends a lock, a queue and several awaits on each frame and a task on each message, which
is most of a worker's time. pamqp still decodes the frames, and aiormq gets all the other ones.
"""

import struct
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pamqp import decode
from pamqp.commands import Basic
from pamqp.constants import FRAME_BODY, FRAME_HEADER, FRAME_HEADER_SIZE, FRAME_METHOD
from pamqp.frame import unmarshal
from pamqp.heartbeat import Heartbeat

from starfeed.broker.delivery import Delivery, digest

_HEADER = FRAME_HEADER_SIZE
_kind_and_size = struct.Struct(">BxxI").unpack_from
_HEARTBEAT = Heartbeat().marshal()


def _forgive(kind: str, instead: Callable[[bytes], tuple[int, Any]]) -> None:
    """A property that pamqp can't decode closes the connection, and so blocks the whole queue."""
    strict = decode.METHODS[kind]

    def forgiving(data: bytes) -> tuple[int, Any]:
        try:
            return strict(data)
        except (ValueError, ArithmeticError, OSError, RecursionError):
            return instead(data)

    decode.METHODS[kind] = forgiving


_forgive("timestamp", lambda data: (8, None))
_forgive("shortstr", lambda d: (d[0] + 1, d[1 : d[0] + 1].decode(errors="backslashreplace")))
_forgive("table", lambda data: (struct.unpack_from(">I", data)[0] + 4, {}))

# A queue's frames repeat: content headers often differ in nothing but the body's size, and
# Basic.Deliver frames in nothing but the tag, which is taken out first.
_unmarshal_again: Callable[[bytes], Any] = lru_cache(maxsize=1024)(unmarshal)
_DELIVER = Basic.Deliver.index.to_bytes(4)
_CONSUMER_TAG = _HEADER + len(_DELIVER)  # where its length is; the delivery tag follows it
_NO_TAG = bytes(8)


class FrameSorter:
    """Takes the place of a stream's `feed_data`."""

    def __init__(self, pass_on: Callable[[bytes], None]) -> None:
        self.on_deliveries: Callable[[list[Delivery]], None] | None = None
        self._pass_on = pass_on
        self.last_passed = _HEARTBEAT
        self._rest = b""
        # The delivery in progress. A connection has one consumer, so they never interleave.
        self._method: Any = None
        self._tag = 0
        self._header: Any = None
        self._parts: list[bytes] = []
        self._missing = 0

    def __call__(self, data: bytes) -> None:
        data, start = self._rest + data, 0
        received = time.time_ns() // 1000
        deliveries = []
        method, header, parts, missing = self._method, self._header, self._parts, self._missing
        length = len(data)
        while start + _HEADER < length:
            kind, size = _kind_and_size(data, start)
            begin, end = start, start + _HEADER + size + 1
            if end > length:
                break
            start = end
            if kind == FRAME_METHOD and data.startswith(_DELIVER, begin + _HEADER):
                at = begin + _CONSUMER_TAG + 1 + data[begin + _CONSUMER_TAG]
                self._tag = int.from_bytes(data[at : at + 8])
                method = _unmarshal_again(data[begin:at] + _NO_TAG + data[at + 8 : end])[2]
                continue
            if method is None or kind not in (FRAME_HEADER, FRAME_BODY):
                self.last_passed = data[begin:end]
                self._pass_on(self.last_passed)
                continue
            if kind == FRAME_HEADER:
                header = _unmarshal_again(data[begin:end])[2]
                missing = header.body_size
            else:
                parts.append(data[begin + _HEADER : end - 1])
                missing -= size
            if not missing:
                body = b"".join(parts)
                deliveries.append(
                    Delivery(
                        self._tag,
                        method.redelivered,
                        method.routing_key,
                        header.properties,
                        body,
                        digest(body),
                        received,
                    )
                )
                method, parts = None, []
        self._method, self._header, self._parts, self._missing = method, header, parts, missing
        self._rest = data[start:]
        if self.on_deliveries and (deliveries or method is not None):
            # A busy broker sends no heartbeats, and aiormq would take it for a silent one.
            self._pass_on(_HEARTBEAT)
            self.on_deliveries(deliveries)
