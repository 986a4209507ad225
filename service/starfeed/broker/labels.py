"""A message's AMQP properties, as an envelope has them."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from types import MethodType
from typing import Any

from pamqp.commands import Basic

from starfeed.model.envelope import Label

label = lru_cache(maxsize=64)(Label)  # Finding one is quicker than making it.


def headers_of(properties: Basic.Properties, routing_key: str) -> Callable[[], dict[str, Any]]:
    return MethodType(_headers, (properties, routing_key))  # a light `partial`


def _headers(of_message: tuple[Iterable[tuple[str, Any]], str]) -> dict[str, Any]:
    properties, routing_key = of_message
    given = {name: value for name, value in properties if value not in (None, "")}
    return given | {"routing_key": routing_key}
