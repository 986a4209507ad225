"""One table's feed, split by business key over several ordered queues, with a worker for each."""

from dataclasses import replace
from functools import partial
from zlib import crc32

from benchmarks.bench import Bench
from benchmarks.expected import expected_star
from benchmarks.tools import STARFEED
from benchmarks.trial import drain_seconds
from benchmarks.workloads import business_key, only
from starfeed.model.load import builtin_text
from starfeed.sandbox.traffic import generate


def run(bench: Bench) -> None:
    messages = only(list(generate(2 * bench.size, bench.seed)), "customer")
    star = expected_star(messages)

    def rate(count: int) -> float:
        queues = ["customer", *(f"customer_{number}" for number in range(2, count + 1))]
        sources = "".join(f'[[dimensions.customer.sources]]\nqueue = "{q}"\n' for q in queues[1:])
        backlog = [(queues[crc32(business_key(body)) % count], body) for _, body in messages]
        tool = replace(STARFEED, drain=tuple((*STARFEED.drain[0], "--queue", q) for q in queues))
        model = builtin_text() + sources
        return len(backlog) / drain_seconds(bench.servers, tool, star, backlog, model=model)

    bench.measure({f"queues: {count}": partial(rate, count) for count in (1, 2, 4)})
    for count in (2, 4):
        bench.compare(f"queues: {count}", "queues: 1")
