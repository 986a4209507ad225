"""What erasing takes from a record, and which members a fact's personal columns hang on."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from starfeed.model.records import Pointer, Record, Subject, Values, key_text
from starfeed.model.star import Table

# The columns that each member or fact has lost.
Erased = Mapping[Subject, Collection[str]]


def pointers(fact: Table, values: Values, lines: Collection[Values]) -> Iterator[Pointer]:
    for reference in fact.personal:
        for row in [values | line for line in lines] or [values]:
            key = tuple([row.get(name) for name in reference.fields])
            if None not in key:
                yield Pointer(reference, key_text(key))


def pointers_of(fact: Table, record: Record) -> Iterator[Pointer]:
    return pointers(
        fact, record.values | dict(zip(fact.key, record.key, strict=True)), record.lines
    )


def blanked(table: Table, record: Record, columns: Collection[str]) -> Record:
    """A member's values become absent, and a fact's NULL, so that a whole record stays whole."""
    if not table.as_of:
        return replace(record, values={})

    def blank(row: Values) -> Values:
        return row | {name: None for name in columns if name in row}

    return replace(record, values=blank(record.values), lines=tuple(map(blank, record.lines)))
