"""What a suite works with: its options, the figures that it takes, and the ratios between them."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import median

from starfeed.sandbox.servers import Servers

# A case gives one figure, or several by name.
Case = Callable[[], float | Mapping[str, float]]


@dataclass
class Bench:
    servers: Servers
    size: int
    seed: int
    runs: int
    only: list[str]
    figures: dict[str, list[float]] = field(default_factory=dict)
    ratios: list[dict[str, object]] = field(default_factory=list)

    def measure(self, cases: Mapping[str, Case]) -> None:
        """Each run takes every case once, so that a slow minute falls on all of them alike."""
        names = [n for n in cases if not self.only or any(word in n for word in self.only)]
        for run in range(self.runs if names else 0):
            # The cases take turns at going first, on servers that are still cold.
            first = run % len(names)
            for name in names[first:] + names[:first]:
                outcome = cases[name]()
                figures = (
                    {f"{name}: {part}": value for part, value in outcome.items()}
                    if isinstance(outcome, Mapping)
                    else {name: outcome}
                )
                for figure, value in figures.items():
                    print(f"Run {run + 1} of {self.runs}, {figure}: {value:,.2f}", file=sys.stderr)
                    self.figures.setdefault(figure, []).append(value)

    def median(self, name: str) -> float:
        return median(self.figures[name])

    def compare(
        self,
        name: str,
        *others: str,
        best: Callable = max,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        """Notes one median over the best of some others, unless `--only` left any of them out."""
        if all(each in self.figures for each in (name, *others)):
            other = best(others, key=self.median)
            self.note(
                f"{name} / {other}", self.median(name) / self.median(other), at_least, at_most
            )

    def note(
        self, name: str, value: float, at_least: float | None = None, at_most: float | None = None
    ) -> None:
        if any(ratio["name"] == name for ratio in self.ratios):
            return
        goal, met = None, None
        if at_least is not None:
            goal, met = f"at least {at_least:g}", value >= at_least
        elif at_most is not None:
            goal, met = f"at most {at_most:g}", value <= at_most
        self.ratios.append({"name": name, "value": value, "goal": goal, "met": met})
