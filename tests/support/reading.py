"""How tests read a message without a server."""

import pytest

from starfeed.errors import RejectionError
from starfeed.model.envelope import Envelope, Label, QueueOrigin

ABSENT = object()


def envelope(queue, body, **properties):
    body = body.encode() if isinstance(body, str) else body
    return Envelope(QueueOrigin(queue), body, properties.copy, Label.of(properties))


def read_message(readers, queue, body, now, **properties):
    decoded = readers.decode(envelope(queue, body, **properties), now)
    if isinstance(decoded, RejectionError):
        raise decoded
    return decoded


def rejection(read, *arguments, **parts):
    """The kind and the reason with which `read` rejects its message."""
    with pytest.raises(RejectionError) as caught:
        read(*arguments, **parts)
    return f"{caught.value.kind}: {caught.value.reason}"


def subjects(inspection):
    return [subject for subject, _ in inspection.sightings()]


def as_erased(star, *members):
    return {each: [field.name for field in star.tables[each[0]].attributes] for each in members}
