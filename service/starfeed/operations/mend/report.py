"""What a mending did, and what it had to leave."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

_SHOWN = 100
_REASONS = {
    "frozen": "`prune` has frozen it",
    "upgraded": "release 0.1 stored it, and kept nothing of what it replaced",
}


@dataclass
class Report:
    totals: Counter[str] = field(default_factory=Counter)  # each command has its own
    counts: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    left: Counter[str] = field(default_factory=Counter)  # by kind
    examples: list[dict[str, Any]] = field(default_factory=list)  # the first that were left
    retraction_id: int | None = None

    def add(self, counts: Mapping[str, Counter[str]]) -> None:
        for table, own in counts.items():
            self.counts[table].update(own)

    def include(self, other: "Report") -> None:
        self.totals.update(other.totals)
        self.add(other.counts)
        self.left.update(other.left)
        self.examples += other.examples[: _SHOWN - len(self.examples)]

    def leave(
        self, kind: str, table: str | None, key: str | None, number: int | None, reason: str = ""
    ) -> None:
        self.left[kind] += 1
        if len(self.examples) < _SHOWN:
            whose = {"message_number": number, "table": table, "key": key}
            self.examples.append(whose | {"kind": kind, "reason": reason or _REASONS[kind]})
