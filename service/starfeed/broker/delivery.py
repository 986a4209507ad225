"""One message as the broker handed it over."""

import time
from dataclasses import dataclass
from hashlib import blake2b

from pamqp.commands import Basic

from starfeed.broker.spool import Spool, Spooled
from starfeed.errors import RejectionError
from starfeed.model.envelope import Envelope

FINGERPRINT_BYTES = 8
BATCH_BYTES = 4 * 2**20  # of bodies, at which a batch ends
# For data that comes in pieces. To copy one is quicker than to make one.
running_digest = blake2b(digest_size=FINGERPRINT_BYTES).copy


def ticks() -> int:
    """Microseconds on a clock that nobody sets. Only the database's tells the time of day."""
    return time.monotonic_ns() // 1000


def digest(data: bytes) -> bytes:
    running = running_digest()
    running.update(data)
    return running.digest()


@dataclass(slots=True)
class Delivery:
    tag: int
    redelivered: bool
    routing_key: str
    properties: Basic.Properties
    body: bytes
    body_digest: bytes
    received: int  # in `ticks`
    header_frame: bytes = b""  # which `properties` were read from
    spooled: Spooled | None = None  # while this holds the body, `body` is empty
    rejection: RejectionError | None = None  # of one that only stands in for lost messages
    is_displaced: bool = False  # see `Envelope`
    envelope: Envelope | None = None  # if the worker has read it ahead of its batch

    def size(self) -> int:
        return self.spooled.size if self.spooled else len(self.body)

    def move_to(self, spool: Spool) -> None:
        if self.body:
            self.spooled, self.body = spool.add(self.body), b""

    def restore(self) -> None:
        if self.spooled:
            self.body, self.spooled = self.spooled.read(), None

    def fingerprint(self) -> bytes:
        """The same for each delivery of one message, and as far as can be for no other."""
        properties = self.properties
        if properties.message_id is None and properties.timestamp is None:
            return self.body_digest
        sent = properties.timestamp and properties.timestamp.timestamp()
        return digest(self.body_digest + f"{properties.message_id}\0{sent}".encode())

    def id_digest(self, queue: str) -> bytes | None:
        """Of fixed size and free of NULs and personal data, which an id may not be."""
        if not (message_id := self.properties.message_id):
            return None
        return blake2b(f"{queue}\0{message_id}".encode(), digest_size=16).digest()

    def returns(self) -> int:
        """How many of this message's returns count against a quorum queue's delivery limit."""
        return self._number("x-delivery-count") or 0

    def is_from_quorum_queue(self) -> bool:
        """Shows only on a redelivery. From RabbitMQ 4.3, some returns don't count to the limit."""
        return bool(self.returns() or self._number("x-acquired-count"))

    def stream_offset(self) -> int | None:
        return self._number("x-stream-offset")

    def _number(self, header: str) -> int | None:
        value = (self.properties.headers or {}).get(header)
        return value if isinstance(value, int) else None
