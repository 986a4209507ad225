"""One message as the broker handed it over."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

from pamqp.commands import Basic

FINGERPRINT_BYTES = 8
BATCH_BYTES = 4 * 2**20  # of bodies, at which a batch ends


def digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=FINGERPRINT_BYTES).digest()


@dataclass(slots=True)
class Delivery:
    tag: int
    redelivered: bool
    routing_key: str
    properties: Basic.Properties
    body: bytes
    body_digest: bytes
    received: int  # in microseconds since 1970
    parsed: Any = None  # for the loader, which may read a body ahead of its batch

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
        """How often a quorum queue has taken this message back."""
        count = (self.properties.headers or {}).get("x-delivery-count")
        return count if isinstance(count, int) else 0

    def stream_offset(self) -> int | None:
        offset = (self.properties.headers or {}).get("x-stream-offset")
        return offset if isinstance(offset, int) else None

    def details(self) -> dict[str, Any]:
        given = {name: value for name, value in self.properties if value not in (None, "")}
        return given | {"routing_key": self.routing_key}
