"""What disorder and a long history cost starfeed, against tidy traffic and release 0.1."""

from dataclasses import replace
from functools import partial

from benchmarks import checks
from benchmarks.bench import Bench, Case
from benchmarks.expected import expected_star
from benchmarks.queues import Messages
from benchmarks.tools import RELEASE, STARFEED, Tool, seconds_at_work
from benchmarks.trial import drain_seconds, fresh_trial
from benchmarks.workloads import only, untimed, with_late_changes
from starfeed.sandbox.traffic import generate, moves

_VERSIONS = 10_000
_USUAL, _DEEP = "customer changes", f"changes to one member with {_VERSIONS:,} versions"
_UNTIMED_CHECKS = (checks.dimensions_of_any_span, checks.facts_of_any_version)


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

    def deep(tool: Tool) -> float:
        with fresh_trial(bench.servers, tool) as trial:
            trial.drain(history[:_VERSIONS])
            seconds = seconds_at_work(trial.drain(history[_VERSIONS:]))
            trial.check(deep_star)
        return len(customers) / seconds

    def disordered(tool: Tool) -> dict[str, Case]:
        any_span = replace(tool, checks=_UNTIMED_CHECKS)
        return {
            "untimed, with message ids": case(untimed(messages), tool=any_span, with_ids=True),
            "20% late changes": case(with_late_changes(messages, 0.2, bench.seed), tool=tool),
            "orders ahead of their customers": case(
                only(messages, "product", "order"), customers, tool=tool
            ),
        }

    ours = disordered(STARFEED) | {_DEEP: partial(deep, STARFEED)}
    released = disordered(RELEASE) | {_DEEP: partial(deep, RELEASE)}
    bench.measure(
        {"in order": case(messages), _USUAL: usual, **ours}
        | {f"{name}, 0.1": each for name, each in released.items()}
    )
    for name in ours:
        is_deep = name == _DEEP
        bench.compare(name, _USUAL if is_deep else "in order", at_least=0.7 if is_deep else 0.6)
        bench.compare(name, f"{name}, 0.1", at_least=1)
