"""Which of the model's paths match nothing in a message, and what each may have meant."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import islice

from starfeed.formats.tree.node import XSI, Element, local_name
from starfeed.formats.tree.table import TableReader
from starfeed.formats.tree.visit import Pass
from starfeed.model.envelope import Envelope
from starfeed.model.field import Condition, Control, Slot
from starfeed.model.paths import Path, loose
from starfeed.model.star import Table

_MAX_CANDIDATES, _MAX_STARTS = 2000, 20
_CLOSE = 0.55


@dataclass(frozen=True)
class Gap:
    table: str
    column: str | None  # or a key such as `time`; None for the table's record
    path: str
    nearest: str | None = field(default=None, compare=False)


@dataclass
class Coverage:
    """`filled` has the gaps that there might have been, for a sum over several messages."""

    gaps: list[Gap] = field(default_factory=list)
    filled: set[Gap] = field(default_factory=set)


@dataclass
class _Findings:
    """Of one source."""

    table: Table
    records: list[Element] = field(default_factory=list)
    skipped: list[Element] = field(default_factory=list)  # by `where`
    lines: list[Element] = field(default_factory=list)
    matched: set[Slot] = field(default_factory=set)
    has_values: bool = False  # one of its records is no delete


def coverage(
    readers: Sequence[TableReader], root: Element, envelope: Envelope, max_weight: int
) -> Coverage:
    shared, result = Pass({}, envelope, max_weight), Coverage()
    findings = [_findings(reader, root, shared) for reader in readers]
    paths = [path for each in findings for path in _paths(each.table, each.matched)]
    unread = _Unread(shared.thorough.read, {path.steps[-1].name for path in paths if path.steps})
    for name in dict.fromkeys(each.table.table for each in findings):
        sources = [each for each in findings if each.table.table == name]
        text = " | ".join(dict.fromkeys(each.table.record.text for each in sources))
        if any(each.records for each in sources):
            result.filled.add(Gap(name, None, text))
        elif any(each.skipped for each in sources):
            result.gaps.append(Gap(name, None, text))
        else:
            wanted = [path for each in sources for path in each.table.record.paths]
            holders = (local_name(each) for each in root.iter() if len(each) or each.keys())
            result.gaps.append(Gap(name, None, text, _nearest(wanted, holders)))
        for each in sources:
            _add_columns(each, unread, result)
    return result


def _findings(reader: TableReader, root: Element, shared: Pass) -> _Findings:
    found = _Findings(reader.table)
    for record in reader.records(root):
        raw = reader.read(record, shared)[0]
        matched = reader.search(record, shared)
        if reader.builder.wants(raw):
            found.records.append(record)
            found.has_values |= not reader.builder.is_delete(raw)
            found.lines += shared.lines if reader.table.lines else []
            found.matched |= matched
        else:
            found.skipped.append(record)
            found.matched |= matched.intersection(reader.table.where)
    return found


def _paths(table: Table, slots: Iterable[Slot]) -> list[Path]:
    return [path for slot in slots for path in table.sought[slot].path.paths]


def _add_columns(found: _Findings, unread: "_Unread", result: Coverage) -> None:
    table = found.table
    if table.lines and found.has_values:
        if found.lines:
            result.filled.add(Gap(table.table, "lines", table.lines.text))
        else:
            nearest = _nearest(table.lines.paths, _holders(found.records[0]))
            result.gaps.append(Gap(table.table, "lines", table.lines.text, nearest))
    for slot, sought in table.sought.items():
        starts = found.lines if slot in table.line_slots else found.records
        # A record that `where` skips needs nothing else, and a delete only its key and time.
        if isinstance(slot, Condition):
            starts = starts + found.skipped
        elif not (found.has_values or slot in table.key or slot is Control.TIME):
            starts = []
        gap = Gap(table.table, sought.name, sought.path.text)
        if slot in found.matched:
            result.filled.add(gap)
        elif starts and sought.path.paths:
            around = (path for each in starts[:_MAX_STARTS] for path in unread.around(each))
            result.gaps.append(replace(gap, nearest=_nearest(sought.path.paths, around)))


class _Unread:
    def __init__(self, read: set[Element], read_names: set[str]) -> None:
        """Attributes are told only by their names."""
        self._read, self._read_names = read, read_names

    def around(self, element: Element) -> Iterator[str]:
        """The paths from the element to unread values, the nearest first."""
        start: Element | None = element
        inner, climb = None, ""
        while start is not None:
            yield from self.below(start, climb, inner)
            start, inner, climb = start.getparent(), start, f"../{climb}"

    def below(self, element: Element, path: str, but: Element | None = None) -> Iterator[str]:
        for name in element.keys():  # noqa: SIM118
            if loose(name) not in self._read_names and not name.startswith(XSI):
                yield f"{path}@{name.rpartition('}')[2]}"
        for child in element:
            if but is None or child.tag != but.tag:
                if not len(child) and child not in self._read:
                    yield path + local_name(child)
                yield from self.below(child, f"{path}{local_name(child)}/")


def _holders(element: Element, path: str = "") -> Iterator[str]:
    for child in element:
        if len(child) or child.keys():
            yield path + local_name(child)
            yield from _holders(child, f"{path}{local_name(child)}/")


def _nearest(wanted: Sequence[Path], candidates: Iterable[str]) -> str | None:
    def likeness(candidate: str) -> tuple[float, float]:
        """Of the last names, and then of the whole paths."""
        names = [loose(name.lstrip("@")) for name in candidate.split("/")]
        return max(
            (
                SequenceMatcher(None, path.steps[-1].name, names[-1]).ratio(),
                SequenceMatcher(None, loose(path.text), "/".join(names)).ratio(),
            )
            for path in wanted
            if path.steps
        )

    if not any(path.steps for path in wanted):
        return None
    distinct = dict.fromkeys(islice(candidates, _MAX_CANDIDATES))
    best = max(distinct, key=likeness, default=None)
    return best if best and likeness(best)[0] >= _CLOSE else None
