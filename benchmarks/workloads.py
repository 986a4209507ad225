"""Variations on the made-up traffic."""

import re
from random import Random

from benchmarks.queues import QUEUES, Messages

_KEY = re.compile(rb"<(?:id|code)>([^<]+)")


def only(messages: Messages, *queues: str) -> Messages:
    return [message for message in messages if message[0] in queues]


def _chunks(messages: Messages, size: int) -> list[Messages]:
    return [messages[start : start + size] for start in range(0, len(messages), size)]


def business_key(body: bytes) -> bytes:
    return _KEY.search(body)[1]


def last_of_each_batch(messages: Messages, batch_size: int) -> Messages:
    """What a snapshot sees of an ordered backlog."""
    return [
        message
        for queue in QUEUES
        for batch in _chunks(only(messages, queue), batch_size)
        for message in {business_key(body): (queue, body) for _, body in batch}.values()
    ]


def envelope(messages: Messages) -> bytes:
    return b"<records>" + b"".join(body for _, body in messages) + b"</records>"


def bundled(messages: Messages, records: int) -> Messages:
    return [(q, envelope(chunk)) for q in QUEUES for chunk in _chunks(only(messages, q), records)]


def untimed(messages: Messages) -> Messages:
    return [(queue, re.sub(rb"<updatedat>.*?</updatedat>", b"", body)) for queue, body in messages]


def with_late_changes(messages: Messages, share: float, seed: int) -> Messages:
    """This share of the customer messages each arrive after a newer one of the same customer."""
    rng = Random(seed)
    keys = {
        n: business_key(body) for n, (queue, body) in enumerate(messages) if queue == "customer"
    }
    last = {key: number for number, key in keys.items()}
    superseded = [number for number, key in keys.items() if number != last[key]]
    places = {
        number: rng.uniform(last[keys[number]] + 0.5, len(messages))
        for number in rng.sample(superseded, round(share * len(keys)))
    }
    return _placed(messages, places)


def with_early_orders(messages: Messages, share: float, seed: int) -> Messages:
    """This share of the orders arrive at some earlier moment, but still after the products."""
    rng = Random(seed)
    orders = [number for number, (queue, _) in enumerate(messages) if queue == "order"]
    early = rng.sample(orders, round(share * len(orders)))
    return _placed(messages, {number: rng.uniform(orders[0], number) for number in early})


def with_repeats(messages: Messages, share: float, seed: int) -> Messages:
    """This share of the customer messages arrive a second time, at some later moment."""
    rng = Random(seed)
    changes = [number for number, (queue, _) in enumerate(messages) if queue == "customer"]
    again = rng.sample(changes, round(share * len(changes)))
    places = {new: rng.uniform(old, len(messages)) for new, old in enumerate(again, len(messages))}
    return _placed([*messages, *(messages[number] for number in again)], places)


def _placed(messages: Messages, places: dict[int, float]) -> Messages:
    return [messages[n] for n in sorted(range(len(messages)), key=lambda n: places.get(n, n))]
