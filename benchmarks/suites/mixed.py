"""A backlog of customer changes and orders, all timed and in order, drained by each tool."""

from benchmarks.bench import Bench, Case
from benchmarks.expected import expected_star
from benchmarks.tools import (
    BARE,
    PEERS,
    RELEASE,
    STARFEED,
    STARFEED_IN_ONE_PROCESS,
    STARFEED_ON_STREAMS,
    Tool,
)
from benchmarks.trial import drain_seconds
from benchmarks.workloads import last_of_each_batch
from starfeed.sandbox.traffic import generate

_ONE_PROCESS = "starfeed, in one process"
_RELEASE = "starfeed 0.1"
_BARE = "aio-pika, consume and acknowledge only"
_STREAMS = "starfeed, from streams"
# A peer's prefetch is two batches, and AMQP allows 65,535.
_LARGE_BATCHES = (20_000, 30_000)


def run(bench: Bench) -> None:
    tools = {"starfeed": STARFEED, _ONE_PROCESS: STARFEED_IN_ONE_PROCESS, _RELEASE: RELEASE}
    tools |= {**PEERS, _BARE: BARE}
    bench.measure(_cases(bench, tools, 2000))
    bench.compare("starfeed", *PEERS, at_least=2)
    bench.compare("starfeed", _ONE_PROCESS)
    bench.compare("starfeed", _RELEASE, at_least=1)
    bench.compare(_ONE_PROCESS, _RELEASE)
    for name in (*PEERS, _BARE):
        bench.compare("starfeed", name)


def run_best(bench: Bench) -> None:
    """starfeed with its defaults, against the peers that gain from large batches."""
    ours = {"starfeed": STARFEED, _STREAMS: STARFEED_ON_STREAMS, _RELEASE: RELEASE}
    peers: dict[str, Case] = {}
    for size in _LARGE_BATCHES:
        names = ("dlt", "dbt", "plain SQL")
        peers |= _cases(
            bench, {f"{name}, batches of {size:,}": PEERS[name] for name in names}, size
        )
    bench.measure(_cases(bench, ours, None) | peers)
    bench.compare("starfeed", *peers, at_least=1.5)
    bench.compare(_STREAMS, *peers, at_least=2)
    bench.compare("starfeed", _RELEASE)


def _cases(bench: Bench, tools: dict[str, Tool], batch_size: int | None) -> dict[str, Case]:
    messages = list(generate(bench.size, bench.seed))
    whole = expected_star(messages)
    snapshots = batch_size and expected_star(last_of_each_batch(messages, batch_size))

    def case(tool: Tool) -> Case:
        star = snapshots if tool.is_snapshot else whole
        return lambda: (
            len(messages)
            / drain_seconds(bench.servers, tool, star, messages, batch_size=batch_size)
        )

    return {name: case(tool) for name, tool in tools.items()}
