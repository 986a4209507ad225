"""The worker's peak memory on the heaviest messages that the default limits let in."""

from collections.abc import Callable
from functools import partial
from itertools import count

import pika

from benchmarks import checks
from benchmarks.bench import Bench
from benchmarks.errors import InvalidRun
from benchmarks.queues import Messages, check_drained
from benchmarks.tools import (
    STARFEED,
    events,
    peak_megabytes,
    run_together,
    seconds_at_work,
    watched,
)
from benchmarks.trial import fresh_trial

_XML = {
    "product": "<product><code>P{0}</code><name>N{0}</name><category>Books</category></product>",
    "customer": "<customer><id>{0}</id><firstname>A</firstname><city>Town {0}</city></customer>",
    "order": "<order><id>{0}</id><customerid>{0}</customerid><orderdate>2024-01-01</orderdate>"
    "<lines><line><product>P{0}</product><quantity>1</quantity><unitprice>1</unitprice></line>"
    "</lines></order>",
}
_JSON = {
    "product": '{{"product": {{"code": "P{0}", "name": "N{0}", "category": "Books, old or new"}}}}',
    "customer": '{{"customer": {{"id": {0}, "firstname": "A", "city": "Town by the river {0}"}}}}',
    "order": '{{"order": {{"id": {0}, "customerid": {0}, "orderdate": "2024-01-01", "lines": '
    '{{"line": [{{"product": "P{0}", "quantity": 1, "unitprice": 1}}]}}}}}}                      ',
}
_WIDE = '[dimensions.c]\nqueue = "customer"\nkey = ["id"]\nabsent = "null"\ncolumns.id = {}\n'
_WIDE += "".join(f"columns.c{number} = {{}}\n" for number in range(200))


def run(bench: Bench) -> None:
    size = bench.size * 2**10
    wide = {"customer": '<c id="{0}"/>'}
    cases = {
        "three XML messages on each queue": (partial(_full, _XML, size, "<all>{}</all>"), None, 0),
        "three JSON messages on each queue": (partial(_full, _JSON, size, "{}"), None, 0),
        "200 columns, just under the limit": (
            partial(_full, wide, 2**10 * 330, "<a>{}</a>"),
            _WIDE,
            0,
        ),
        "200 columns, 4 MiB, too large": (partial(_full, wide, 4 * 2**20, "<a>{}</a>"), _WIDE, 3),
    }
    bench.measure({name: partial(_drain, bench, *case) for name, case in cases.items()})
    for name in [name for name in bench.figures if name.endswith("MB")]:
        bench.note(name, bench.median(name), at_most=1073)


def _full(templates: dict[str, str], size: int, frame: str) -> Messages:
    """Three bodies of nearly `size` bytes for each queue, whose records all have new keys."""
    messages = []
    for queue, template in templates.items():
        numbers = count(100_000)
        records = (size - len(frame)) // (len(template.format(100_000)) + 1)
        for _ in range(3):
            body = "\n".join(template.format(next(numbers)) for _ in range(records))
            messages.append((queue, frame.format(body).encode()))
    return messages


def _drain(
    bench: Bench, make: Callable[[], Messages], model: str | None, rejects: int
) -> dict[str, float]:
    messages = make()
    with fresh_trial(bench.servers, watched(STARFEED), None, model) as trial:
        with pika.BlockingConnection(pika.URLParameters(trial.amqp_url)) as connection:
            channel = connection.channel()
            channel.confirm_delivery()
            for queue, body in messages:
                kind = "application/json" if body.startswith(b"{") else None
                channel.basic_publish("", queue, body, pika.BasicProperties(content_type=kind))
        log = run_together(trial.tool.drain, trial.settings)
        check_drained(trial.amqp_url, messages)
        checks.count(trial.cursor, "etl.reject", rejects)
    if events(log, "outage"):
        raise InvalidRun("the worker lost a connection")
    return {"MB": peak_megabytes(log), "seconds": seconds_at_work(log)}
