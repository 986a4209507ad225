"""The mixed workload and the latency suite, with the database as far away as in a cloud."""

from dataclasses import replace
from functools import partial

from benchmarks.bench import Bench
from benchmarks.expected import expected_star
from benchmarks.suites import latency
from benchmarks.tools import RELEASE, STARFEED, Tool
from benchmarks.trial import drain_seconds
from starfeed.sandbox.traffic import generate

_ROUND_TRIP_SECONDS = 0.002
_STEADY_MESSAGES = 6000


def run(bench: Bench) -> None:
    messages = list(generate(bench.size, bench.seed))
    star, percentiles = expected_star(messages), latency.timed(bench, _STEADY_MESSAGES)

    def figures(tool: Tool) -> dict[str, float]:
        rate = len(messages) / drain_seconds(bench.servers, tool, star, messages)
        return {"messages/s": rate} | {f"{name}, ms": ms for name, ms in percentiles(tool).items()}

    far = partial(replace, round_trip_seconds=_ROUND_TRIP_SECONDS)
    tools = {"near": STARFEED, "far": far(STARFEED), "far, 0.1": far(RELEASE)}
    bench.measure({name: partial(figures, tool) for name, tool in tools.items()})
    bench.compare("far: messages/s", "near: messages/s")
    bench.compare("far: p99, ms", "far, 0.1: p99, ms", at_most=1)
