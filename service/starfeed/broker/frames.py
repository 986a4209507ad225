"""Hands deliveries to the consumer as they come off the socket.

aiormq spends a lock, a queue and several awaits on each frame and a task on each message, which
is most of a worker's time. pamqp still decodes every frame, and aiormq gets all the other ones.
"""

import struct
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pamqp import constants, decode
from pamqp.commands import Basic
from pamqp.frame import frame_parts, unmarshal
from pamqp.heartbeat import Heartbeat

from starfeed.broker.delivery import Delivery, digest

_HEADER = constants.FRAME_HEADER_SIZE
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
        while True:
            kind, _, size = frame_parts(data[start : start + _HEADER])
            if size is None or (end := start + _HEADER + size + 1) > len(data):
                break
            frame, start = data[start:end], end
            if method is not None and kind == constants.FRAME_BODY:
                parts.append(frame[_HEADER:-1])
                missing -= size
            elif method is not None and kind == constants.FRAME_HEADER:
                header = _unmarshal_again(frame)[2]
                missing = header.body_size
            elif kind == constants.FRAME_METHOD and frame.startswith(_DELIVER, _HEADER):
                at = _CONSUMER_TAG + 1 + frame[_CONSUMER_TAG]
                self._tag = int.from_bytes(frame[at : at + 8])
                method = _unmarshal_again(frame[:at] + _NO_TAG + frame[at + 8 :])[2]
                continue
            else:
                self._pass_on(frame)
                continue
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
