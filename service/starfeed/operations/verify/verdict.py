"""What `verify` found: every broken rule is counted, and its first rows are named."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from starfeed.model.values import as_text

_NAMED = 20  # rows for each table and rule; the rest are only counted


@dataclass
class Verdict:
    rows: dict[str, int] = field(default_factory=dict)  # by table
    broken: Counter[tuple[str, str]] = field(default_factory=Counter)  # by table and rule
    findings: list[dict[str, str]] = field(default_factory=list)

    def add(self, table: str, rule: str, row: dict[str, Any], detail: str) -> None:
        self.broken[table, rule] += 1
        if self.broken[table, rule] <= _NAMED:
            named = ", ".join(f"{name}={as_text(value)}" for name, value in row.items())
            self.findings.append({"table": table, "rule": rule, "row": named, "detail": detail})
