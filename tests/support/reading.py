"""How tests read a message without a server."""

from starfeed.errors import RejectionError
from starfeed.model.envelope import Envelope, QueueOrigin


def envelope(queue, body):
    return Envelope(QueueOrigin(queue), body.encode() if isinstance(body, str) else body)


def read_message(readers, queue, body, now):
    decoded = readers.decode(envelope(queue, body), now)
    if isinstance(decoded, RejectionError):
        raise decoded
    return decoded
