"""Records to tables: fact or dimension, with a key, times, lines and the tables inside them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

from starfeed.drafting import hints
from starfeed.drafting.records import any_key, key_of, lines_of, lists_in, named_key, table_name
from starfeed.drafting.shapes import Leaf, Roots, Shape, record_path
from starfeed.drafting.types import kind_of
from starfeed.drafting.values import Contents, contents_of


@dataclass(eq=False)
class Table:
    name: str
    key: Leaf
    queue: str | None = None
    shape: Shape | None = None  # None for a dimension that the samples only refer to
    contents: Contents = field(default_factory=Contents)
    time: Leaf | None = None
    holder: "tuple[Leaf, Table] | None" = None  # the record that it is inside, by that one's key
    # Only a fact has these.
    as_of: Leaf | None = None
    is_keyed_by_holder: bool = False  # as where each customer numbers its own orders
    lines: Shape | None = None
    line_contents: Contents = field(default_factory=Contents)


def tables_of(
    shape: Shape, queue: str, roots: Roots, now: datetime, holder: tuple[int, Table] | None = None
) -> Iterator[Table]:
    """The table of these records, and of those inside them. `holder` is so many levels up."""
    name = table_name(shape, queue)
    key = key_of(shape, name) or any_key(shape)
    assert key is not None
    table = Table(name, key, queue, shape)
    if holder and not holder[1].as_of:
        table.holder = _seen_from(shape, *holder), holder[1]
    lines = lines_of(shape)
    apart = [each for each in lists_in(shape) if each is lines or _is_table(each)]
    own = contents_of(shape, but=apart).leaves
    table.time = _change_time([*own, *_above(shape)], now)
    if _is_fact(name, own, lines):
        table.is_keyed_by_holder = not _tells_apart(table) and table.holder is not None
        if _tells_apart(table):
            table.as_of = _own_time(own) or _whole(table.time if hints.is_event(name) else None)
        table.is_keyed_by_holder &= table.as_of is not None
    inner = [] if table.as_of else [each for each in apart if _is_table(each)]
    inner = [each for each in inner if record_path(each.as_records, roots[queue])[1]]
    if table.as_of and lines and (found := contents_of(lines.as_records, but=())).leaves:
        table.lines, table.line_contents = lines, found
    table.contents = contents_of(shape, but=[*inner, *filter(None, [table.lines])])
    yield table
    for each in inner:
        yield from tables_of(each.as_records, queue, roots, now, (len(each.steps), table))


def _is_table(shape: Shape) -> bool:
    records = shape.as_records
    return bool(records.elements) and named_key(records, table_name(shape, "")) is not None


def _is_fact(name: str, leaves: list[Leaf], lines: Shape | None) -> bool:
    has_measures = any(hints.is_measure(leaf.name) for leaf in leaves)
    return not hints.is_thing(name) and (hints.is_event(name) or has_measures or bool(lines))


def _tells_apart(table: Table) -> bool:
    """Two records of a fact can't have one key and time in one message. A dimension's can."""
    assert table.shape is not None
    times = table.time.texts if table.time else [[] for _ in table.key.texts]
    keys = [table.key, *([table.holder[0]] if table.holder and table.is_keyed_by_holder else [])]
    seen = set()
    for number, element in enumerate(table.shape.elements):
        while (parent := element.getparent()) is not None:
            element = parent
        seen.add((element, *times[number], *(key.values[number] for key in keys)))
    return len(seen) == len(times)


def _above(shape: Shape) -> Iterator[Leaf]:
    """What the elements around a record say, the nearest first."""
    above = shape.parent
    while above:
        # Thousands of records may share a parent, which is read once for them all.
        places = {element: n for n, element in enumerate(dict.fromkeys(above.elements))}
        once = replace(above, groups=[[element] for element in places])
        headers = [
            child
            for child in once.branches
            if (hints.is_header(child.name) or hints.is_packaging(child.name))
            and child.name.lower() != "before"
        ]
        for leaf in (leaf for each in (*headers, once) for leaf in each.leaves):
            texts = [leaf.texts[places[group[0]]] if group else [] for group in above.groups]
            yield replace(leaf, texts=texts)
        above = above.parent


def _change_time(leaves: list[Leaf], now: datetime) -> Leaf | None:
    for leaf in leaves:
        if hints.is_change_time(leaf.name) and (kind := kind_of(leaf)).is_time:
            moments = kind._replace(type="timestamptz").read(leaf)
            if moments and max(moments) <= now:
                return leaf
    return None


def _whole(leaf: Leaf | None) -> Leaf | None:
    """A record that leaves it out may be a partial one, but one that has it empty is rejected."""
    return leaf if leaf and all(map(all, leaf.texts)) else None


def _own_time(leaves: list[Leaf]) -> Leaf | None:
    """When it happened."""
    times = [
        leaf
        for leaf in leaves
        if kind_of(leaf).is_time and not hints.is_other_time(leaf.name) and _whole(leaf)
    ]

    def doubt(leaf: Leaf) -> tuple[bool, int, bool, bool]:
        is_own, is_change = hints.is_own_time(leaf.name), hints.is_change_time(leaf.name)
        is_of_message = any(map(hints.is_packaging, leaf.words[:-1]))
        return (
            is_of_message or (is_change and not is_own),
            len(leaf.steps),
            not leaf.is_always_there,
            not is_own,
        )

    return min(times, key=doubt, default=None)


def _seen_from(shape: Shape, levels: int, holder: Table) -> Leaf:
    """The holder's key, as the records inside it read it."""
    assert holder.shape is not None
    keys = dict(zip(holder.shape.elements, holder.key.texts, strict=True))
    above: Shape | None = shape
    for _ in range(levels):
        above = above and above.parent
    assert above is not None
    texts = [keys[element] for element in above.elements]
    return Leaf((*above.steps, *holder.key.steps), (holder.name, holder.key.name), texts)
