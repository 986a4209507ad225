"""What disorder and a long history cost starfeed, against its own rate on tidy traffic."""

from dataclasses import replace

from benchmarks import checks
from benchmarks.bench import Bench, Case
from benchmarks.expected import expected_star
from benchmarks.queues import Messages
from benchmarks.tools import STARFEED, Tool, seconds_at_work
from benchmarks.trial import drain_seconds, fresh_trial
from benchmarks.workloads import only, untimed, with_late_changes
from starfeed.sandbox.traffic import generate, moves

_VERSIONS = 10_000
_USUAL, _DEEP = "customer changes", f"changes to one member with {_VERSIONS:,} versions"
_UNTIMED = replace(STARFEED, checks=(checks.dimensions_of_any_span, checks.facts_of_any_version))


def run(bench: Bench) -> None:
    messages = list(generate(bench.size, bench.seed))
    customers = only(messages, "customer")
    history = list(moves(_VERSIONS + len(customers), bench.seed))
    star, usual_star, deep_star = map(expected_star, (messages, customers, history))

    def case(*backlogs: Messages, tool: Tool = STARFEED, with_ids: bool = False) -> Case:
        return lambda: (
            len(messages) / drain_seconds(bench.servers, tool, star, *backlogs, with_ids=with_ids)
        )

    def usual() -> float:
        return len(customers) / drain_seconds(bench.servers, STARFEED, usual_star, customers)

    def deep() -> float:
        with fresh_trial(bench.servers, STARFEED) as trial:
            trial.drain(history[:_VERSIONS])
            seconds = seconds_at_work(trial.drain(history[_VERSIONS:]))
            trial.check(deep_star)
        return len(customers) / seconds

    disordered = {
        "untimed, with message ids": case(untimed(messages), tool=_UNTIMED, with_ids=True),
        "20% late changes": case(with_late_changes(messages, 0.2, bench.seed)),
        "orders ahead of their customers": case(only(messages, "product", "order"), customers),
    }
    bench.measure({"in order": case(messages), **disordered, _USUAL: usual, _DEEP: deep})
    for name in disordered:
        bench.compare(name, "in order", at_least=0.6)
    bench.compare(_DEEP, _USUAL, at_least=0.7)
