"""A fact is a fold over its log too. Its result is one record that says everything.

A late record is folded onto the fact as it stands, with all that follow it in time. That gives
what the whole log would, since whatever those later records set, they set again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from starfeed.history.entry import Entry
from starfeed.history.placing import Placed
from starfeed.model.records import Key, Record, Values, key_text, with_defaults
from starfeed.model.star import Fact


def fold_fact(fact: Fact, log: Sequence[Entry], start: Record | None = None) -> Record:
    folded = merged_fact(fact, log, start)
    return _shown(fact, folded) if fact.defaults and not folded.deleted else folded


def merged_fact(fact: Fact, log: Sequence[Entry], start: Record | None = None) -> Record:
    """Without defaults, and with exactly the model's columns, whichever were logged."""
    last = log[-1].record
    if last.deleted or (len(log) == 1 and not start and _is_exact(fact, last)):
        return last
    values: Values = {}
    lines: dict[Key, Values] = {}
    for record in [*([start] if start else []), *(entry.record for entry in log)]:
        if record.deleted:
            values, lines = {}, {}
            continue
        # A column may have been moved between the record and its lines since it was logged.
        if record.lines:
            values |= {n: value for n, value in record.lines[0].items() if n in fact.fields}
        values |= record.values
        lines = _lines_after(fact, lines, record)
    return replace(
        last,
        values={each.name: values.get(each.name) for each in fact.attributes},
        lines=tuple({name: line.get(name) for name in fact.line_fields} for line in lines.values()),
        removed_lines=None,
    )


def _is_exact(fact: Fact, record: Record) -> bool:
    """Whether it is its own fold, as the only record of most facts is."""
    if fact.line_key or record.removed_lines is not None:
        return False
    names = fact.line_fields.keys()
    has_exact_lines = all(line.keys() == names for line in record.lines)
    return has_exact_lines and record.values.keys() == fact.attribute_names


def _lines_after(fact: Fact, lines: dict[Key, Values], record: Record) -> dict[Key, Values]:
    moved = {name: value for name, value in record.values.items() if name in fact.line_fields}
    if not fact.line_key:
        return {(n,): moved | line for n, line in enumerate(record.lines)} or lines
    given = {
        (key := fact.key_of_line(line)): lines.get(key, {}) | moved | line for line in record.lines
    }
    if record.removed_lines is None:
        return given or lines
    for line in record.removed_lines:
        lines.pop(fact.key_of_line(line), None)
    lines |= given
    return lines


def _shown(fact: Fact, record: Record) -> Record:
    lines = tuple(with_defaults(line, fact.defaults) for line in record.lines)
    return replace(record, values=with_defaults(record.values, fact.defaults), lines=lines)


def lacking(fact: Fact, folded: Record) -> list[str]:
    """What keeps the fact from having rows."""
    rows = (folded.values, *folded.lines)
    names = {name for name in fact.demanded for row in rows if name in row and row[name] is None}
    return sorted(names) + (["lines"] if fact.has_lines and not folded.lines else [])


def needs_start(fact: Fact, placed: Placed) -> bool:
    """Whether the fact as it stands must be read."""
    return placed.start is not None and not _says_all(fact, reversed(placed.log))


def _says_all(fact: Fact, entries: Iterable[Entry]) -> bool:
    """Whether one of them leaves nothing of those before it."""
    attributes, line_fields = fact.attribute_names, fact.line_fields.keys()
    return any(
        record.deleted
        or (
            attributes <= record.values.keys()
            and record.removed_lines is None
            and bool(record.lines) == fact.has_lines
            and all(line_fields <= line.keys() for line in record.lines)
        )
        for record in (entry.record for entry in entries)
    )


@dataclass
class FactPlan:
    fact: Fact
    inserts: list[Record] = field(default_factory=list)  # of keys that have no rows yet
    replacements: list[Record] = field(default_factory=list)
    incomplete: list[Record] = field(default_factory=list)  # kept aside, and without rows
    unchanged: int = 0  # new entries that changed no row, as far as the plan can tell

    def add(self, placed: Placed, start: Record | None = None) -> None:
        """`start` is the fact as it stands, if it `needs_start` and isn't empty."""
        fact, key = self.fact, placed.key
        if not placed.log:  # All its records were taken back.
            self.replacements.append(Record(fact.table, key_text(key), key, {}, deleted=True))
            return
        last = placed.log[-1]
        if placed.is_in_order and not fact.is_partial:
            # It was read under this model, and is whole.
            folded = _shown(fact, last.record) if fact.defaults else last.record
        elif (
            placed.added
            and not placed.rewrite
            and all(entry.effective_at < last.effective_at for entry in placed.added)
            and _says_all(fact, [last])
        ):
            self.unchanged += len(placed.added)
            return
        else:
            folded = fold_fact(fact, placed.log, start)
            if not folded.deleted and lacking(fact, folded):
                self.incomplete.append(folded)
                folded = replace(folded, deleted=True)
                self.unchanged += placed.is_first
        (self.inserts if placed.is_first else self.replacements).append(folded)
        if len(placed.added) > 1:
            self.unchanged += len(placed.added) - 1
