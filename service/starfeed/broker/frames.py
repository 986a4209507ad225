"""Hands deliveries to the consumer, and confirms to the publisher, as they come off the socket.

aiormq spends a lock, a queue and several awaits on each frame and a task on each message, which
is most of a worker's time. pamqp still decodes the frames, and aiormq gets all the other ones.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any, cast, get_args

from pamqp.commands import Basic, Connection
from pamqp.constants import FRAME_BODY, FRAME_HEADER, FRAME_HEADER_SIZE, FRAME_METHOD
from pamqp.frame import unmarshal
from pamqp.heartbeat import Heartbeat

from starfeed.broker.delivery import BATCH_BYTES, Delivery, digest, running_digest, ticks
from starfeed.broker.properties import forgive_undecodable
from starfeed.broker.spool import Spool, Spooled

_HEADER = FRAME_HEADER_SIZE
_kind_and_size = struct.Struct(">BxxI").unpack_from
_delivery_tag = struct.Struct(">Q").unpack_from
_HEARTBEAT = Heartbeat().marshal()
_REASSURING_TICKS = 200_000  # Each time costs as much as several messages.

forgive_undecodable()

# A queue's frames repeat: content headers often differ in nothing but the body's size, and
# Basic.Deliver frames in nothing but the tag, which is taken out first.
_unmarshal_again: Callable[[bytes], Any] = lru_cache(maxsize=1024)(unmarshal)
_DELIVER = Basic.Deliver.index.to_bytes(4)
_CONSUMER_TAG = _HEADER + len(_DELIVER)  # where its length is; the delivery tag follows it
_NO_TAG = bytes(8)
_ALARMS = (Connection.Blocked.index.to_bytes(4), Connection.Unblocked.index.to_bytes(4))
# What the broker says of a published message.
Verdict = Basic.Ack | Basic.Nack | Basic.Return
_VERDICTS = tuple(kind.index.to_bytes(4) for kind in get_args(Verdict))


def properties_in(header_frame: bytes) -> Basic.Properties:
    properties: Basic.Properties = _unmarshal_again(header_frame)[2].properties
    return properties


class _LargeBody:
    """Goes to disk as it arrives. The broker may allow bodies of any size."""

    def __init__(self, spooled: Spooled) -> None:
        self.spooled, self.digest = spooled, running_digest()

    def append(self, part: bytes) -> None:
        self.spooled.append(part)
        self.digest.update(part)


class FrameSorter:
    """Takes the place of a stream's `feed_data`."""

    def __init__(self, pass_on: Callable[[bytes], None]) -> None:
        self.on_deliveries: Callable[[list[Delivery]], None] | None = None
        self.on_verdict: Callable[[Verdict], None] | None = None
        self._pass_on = pass_on
        self.last_passed = _HEARTBEAT
        self.alarm: str | None = None  # why the broker has stopped reading what is published
        self._rest = b""
        self._reassured = 0
        self._spool = Spool()
        # The delivery in progress. A connection has one consumer, so they never interleave.
        self._method: Any = None
        self._tag = 0
        self._header: Any = None
        self._header_frame = b""
        self._parts: list[bytes] | _LargeBody = []
        self._missing = 0

    def reassure(self) -> None:
        """Tells aiormq that the broker is alive, when no frame that it sees would."""
        if (now := ticks()) - self._reassured > _REASSURING_TICKS:
            self._reassured = now
            self._pass_on(_HEARTBEAT)

    def __call__(self, data: bytes) -> None:
        data, start = self._rest + data, 0
        received = ticks()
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
                (self._tag,) = _delivery_tag(data, at)
                method = _unmarshal_again(data[begin:at] + _NO_TAG + data[at + 8 : end])[2]
                continue
            if method is None or kind not in (FRAME_HEADER, FRAME_BODY):
                self._sort_other(data[begin:end], kind == FRAME_METHOD)
                continue
            if kind == FRAME_HEADER:
                self._header_frame = frame = data[begin:end]
                header = _unmarshal_again(frame)[2]
                missing = header.body_size
                if missing > BATCH_BYTES:
                    parts = _LargeBody(self._spool.add(b""))
            else:
                parts.append(data[begin + _HEADER : end - 1])
                missing -= size
            if not missing:
                if isinstance(parts, list):
                    body, spooled = b"".join(parts), None
                    body_digest = digest(body)
                else:
                    body, spooled, body_digest = b"", parts.spooled, parts.digest.digest()
                deliveries.append(
                    Delivery(
                        self._tag,
                        method.redelivered,
                        method.routing_key,
                        header.properties,
                        body,
                        body_digest,
                        received,
                        self._header_frame,
                        spooled,
                    )
                )
                method, parts = None, []
        self._method, self._header, self._parts, self._missing = method, header, parts, missing
        self._rest = data[start:]
        if self.on_deliveries and (deliveries or method is not None):
            self.reassure()  # A busy broker sends no heartbeats.
            self.on_deliveries(deliveries)

    def _sort_other(self, frame: bytes, is_method: bool) -> None:
        if is_method and self.on_verdict and frame.startswith(_VERDICTS, _HEADER):
            self.reassure()
            self.on_verdict(cast(Verdict, unmarshal(frame)[2]))
            return
        if is_method and frame.startswith(_ALARMS, _HEADER):
            self.alarm = getattr(unmarshal(frame)[2], "reason", None)
        self.last_passed = frame
        self._pass_on(frame)
