"""The properties that `publish` and `check` give to a file, as a producer would to its message."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from starfeed.cli.options import read_moment
from starfeed.errors import ConfigError
from starfeed.formats.body.labels import properties_of
from starfeed.model.envelope import Envelope, Label, QueueOrigin
from starfeed.model.mistakes import suggestion
from starfeed.model.star import Star

_PROPERTIES = ("type", "message_id", "timestamp", "content_encoding")
_SHORT_BYTES = 255

ContentType = Annotated[str | None, Option(metavar="TYPE", help="By default, what the file is.")]
RoutingKey = Annotated[str | None, Option(metavar="KEY", help="By default, the queue's name.")]
Headers = Annotated[list[str] | None, Option("--header", metavar="NAME=VALUE", help="Repeatable.")]
Properties = Annotated[
    list[str] | None,
    Option("--property", metavar="NAME=VALUE", help=f"One of {', '.join(_PROPERTIES)}."),
]


@dataclass(frozen=True)
class Sender:
    given: dict[str, Any]
    routing_key: str | None = None

    def properties(self, body: bytes) -> dict[str, Any]:
        return properties_of(body) | self.given

    def envelope(self, queue: str, body: bytes) -> Envelope:
        """As a worker would get it."""
        headers = self.properties(body) | {"routing_key": self.routing_key or queue}
        return Envelope(QueueOrigin(queue), body, headers.copy, Label.of(headers))


PLAIN = Sender({})


def read_sender(
    star: Star,
    content_type: str | None,
    routing_key: str | None,
    headers: list[str] | None,
    properties: list[str] | None,
) -> Sender:
    given: dict[str, Any] = _pairs("--property", properties)
    for name in given.keys() - _PROPERTIES:
        raise ConfigError(f"--property {name!r} is unknown; {suggestion(name, _PROPERTIES)}")
    if content_type is not None:
        given["content_type"] = content_type
    table = _pairs("--header", headers)
    for text in (*given.values(), *table, routing_key or ""):
        if len(text.encode(errors="replace")) > _SHORT_BYTES:
            raise ConfigError(f"{text[:40]!r}... is longer than AMQP's {_SHORT_BYTES} bytes")
    if "type" in given:
        given["message_type"] = given.pop("type")  # pamqp's name for it
    if "timestamp" in given:
        moment = read_moment("--property timestamp", given["timestamp"], star)
        given["timestamp"] = moment.replace(microsecond=0)
    return Sender(given | ({"headers": table} if table else {}), routing_key)


def _pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not (name and equals) or name in pairs:
            raise ConfigError(f"{flag} {text!r}: write NAME=VALUE, with each name once")
        pairs[name] = value
    return pairs
