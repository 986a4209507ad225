"""The mixed workload's records in other clothes: JSON, richer models, and large unread parts."""

import json
import time
from functools import partial

from lxml import etree

from benchmarks.bench import Bench
from benchmarks.expected import expected_star
from benchmarks.peers.records import from_message
from benchmarks.queues import QUEUES, Messages
from benchmarks.tools import STARFEED, seconds_at_work
from benchmarks.trial import drain_seconds, fresh_trial
from benchmarks.workloads import only
from starfeed.model.load import builtin_text
from starfeed.sandbox.traffic import generate

_PLAIN = builtin_text()
_JSON = _PLAIN + "".join(f'[queues.{queue}]\nformat = "json"\n' for queue in QUEUES)
_PARTIAL = _PLAIN.replace('as_of = "order_date"', 'absent = "keep"\nas_of = "order_date"')
# It gives the same star as the plain model, so the same checks hold.
_CLEANING = (
    _PLAIN.replace('from = "id", type', 'from = "id", replace = [["^0+", ""]], type')
    .replace("surname = { scd = 1", 'surname = { from = "{title?} {surname}", scd = 1')
    .replace('quantity = { type = "integer"', 'quantity = { many = "sum", type = "integer"')
)
_PARTY = (
    '<Party><EndpointID schemeID="GLN">{0}</EndpointID><PartyName><Name>Depot {0}</Name>'
    "</PartyName><PostalAddress><StreetName>Sample Street</StreetName><CityName>Nowhere</CityName>"
    "<PostalZone>{0}</PostalZone><Country><IdentificationCode>XX</IdentificationCode></Country>"
    "</PostalAddress><Contact><Telephone>555 0100</Telephone></Contact></Party>"
)
_PARTIES = range(13, 42)  # which make an order of 5 to 15 KB
_LARGE = "large orders"


def run(bench: Bench) -> None:
    messages = list(generate(bench.size, bench.seed))
    star = expected_star(messages)
    few = list(generate(bench.size // 4, bench.seed))
    members, large = only(few, "product", "customer"), _padded(only(few, "order"))

    def rate(model: str, backlog: Messages) -> float:
        return len(backlog) / drain_seconds(bench.servers, STARFEED, star, backlog, model=model)

    def large_rate() -> float:
        with fresh_trial(bench.servers, STARFEED) as trial:
            trial.drain(members)
            seconds = seconds_at_work(trial.drain(large))
            trial.check(expected_star(few))
        return len(large) / seconds

    others = {
        "JSON": partial(rate, _JSON, [(q, _as_json(q, body)) for q, body in messages]),
        "partial facts": partial(rate, _PARTIAL, messages),
        "a template, replace and many": partial(rate, _CLEANING, messages),
    }
    bench.measure(
        {"plain XML": partial(rate, _PLAIN, messages), **others}
        | {_LARGE: large_rate, f"{_LARGE}, lxml's parse alone": partial(_parse_rate, large)}
    )
    for name in others:
        bench.compare(name, "plain XML", at_least=0.8)
    bench.compare(_LARGE, f"{_LARGE}, lxml's parse alone", at_least=0.5)


def _as_json(queue: str, body: bytes) -> bytes:
    (record,) = from_message(queue, body)
    if "lines" in record:
        record["lines"] = {"line": record["lines"]}
    return json.dumps({queue: record}).encode()


def _padded(orders: Messages) -> Messages:
    def parties(number: int) -> bytes:
        count = _PARTIES[number % len(_PARTIES)]
        return "".join(_PARTY.format(number + each) for each in range(count)).encode()

    return [
        (queue, body.replace(b"<lines>", parties(number) + b"<lines>"))
        for number, (queue, body) in enumerate(orders)
    ]


def _parse_rate(messages: Messages) -> float:
    start = time.perf_counter()
    for _, body in messages:
        etree.fromstring(body)
    return len(messages) / (time.perf_counter() - start)
