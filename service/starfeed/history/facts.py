"""A fact is a fold over its log too. Each record is whole, so the last one stands."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from starfeed.errors import RejectionError
from starfeed.history.entry import Entry
from starfeed.history.placing import Placed
from starfeed.model.records import Record
from starfeed.model.star import Fact


def fold_fact(fact: Fact, log: Sequence[Entry]) -> Record:
    """The record that stands, with exactly the model's columns, whichever it was logged with."""
    record = log[-1].record
    if record.deleted:
        return record
    # A column may have been added since, or moved between the record and its lines.
    everywhere = (record.lines[0] if record.lines else {}) | record.values
    return replace(
        record,
        values={each.name: everywhere.get(each.name) for each in fact.attributes},
        lines=tuple(
            {name: line.get(name, record.values.get(name)) for name in fact.line_fields}
            for line in record.lines
        ),
    )


@dataclass
class FactPlan:
    fact: Fact
    inserts: list[Record] = field(default_factory=list)  # of keys that have no rows yet
    replacements: list[Record] = field(default_factory=list)
    unchanged: int = 0  # new entries that don't stand
    refusals: dict[str, RejectionError] = field(default_factory=dict)  # by business key

    def add(self, placed: Placed) -> None:
        last = placed.log[-1]
        if placed.is_in_order or last in placed.added:
            # It was read under this model, so the fold would give it back as it is.
            (self.inserts if placed.is_first else self.replacements).append(last.record)
            self.unchanged += len(placed.added) - 1
        elif placed.rewrite:  # A replay has shown that the record that stood was late.
            self.replacements.append(self._checked(fold_fact(self.fact, placed.log)))
            self.unchanged += len(placed.added) - 1
        else:
            self.unchanged += len(placed.added)

    def _checked(self, record: Record) -> Record:
        fact, row = self.fact, record.values | (record.lines[0] if record.lines else {})
        needed = [name for each in fact.references if not each.optional for name in each.fields]
        for name in () if record.deleted else (fact.as_of, *needed):
            if name not in fact.key and row[name] is None:
                self.refusals[record.business_key] = RejectionError(
                    "missing_value",
                    f"{fact.name} {record.business_key[:80]}: it would bring back a revision from "
                    f"before the model had {name}; drop it, or publish that revision again first",
                )
        return record
