"""Which elements of a kind of message are its records, and what their keys are."""

from starfeed.drafting import hints
from starfeed.drafting.names import singular, snake
from starfeed.drafting.shapes import Leaf, Shape
from starfeed.model.paths import loose


def _own(shape: Shape) -> list[Leaf]:
    """Those of its own values that every record has."""
    return [e for e in shape.leaves if len(e.steps) == len(shape.steps) + 1 and e.is_always_there]


def _plain_key(shape: Shape, table: str) -> Leaf | None:
    """As `id` or `OrderNumber`. A child outranks an attribute of its name."""
    usable = {loose(leaf.name): leaf for leaf in _own(shape)}
    words = table.split("_")
    stems = ["", "".join(words), words[0], words[-1]]
    names = (stem + ending for ending in hints.KEY_ENDINGS for stem in stems)
    return next((usable[name] for name in names if name in usable), None)


def named_key(shape: Shape, table: str) -> Leaf | None:
    """A value whose name says that it is a key, if only as `C_ID` or `KUNNR` does."""
    likely = (
        leaf
        for leaf in _own(shape)
        if hints.is_identifier(leaf.name)
        and not (hints.is_message_id(leaf.name) or hints.is_code(leaf.name) or refers_to(leaf.name))
    )
    return _plain_key(shape, table) or next(likely, None)


def stem_of(name: str) -> str:
    """`customer`, of `CustomerId`. Empty if the name doesn't end as a key's does."""
    endings = (ending for ending in hints.KEY_ENDINGS if snake(name).endswith(ending))
    return next((snake(name).removesuffix(ending).rstrip("_") for ending in endings), "")


def refers_to(name: str) -> str | None:
    return stem if hints.is_thing(stem := stem_of(name)) else None


def key_of(shape: Shape, table: str) -> Leaf | None:
    """It may be in a header, beside the record's lines."""
    if key := named_key(shape, table):
        return key
    lines = lines_of(shape)
    for child in shape.branches:
        is_header = hints.is_header(child.name) and hints.is_event(table)
        is_beside_lines = lines and not (hints.is_thing(lines.name) or child.name in lines.steps)
        may_have_it = (is_header or is_beside_lines) and not hints.is_packaging(child.name)
        if may_have_it and child not in lists_in(shape) and (key := named_key(child, table)):
            return key
    return None


def any_key(shape: Shape) -> Leaf | None:
    """For want of a telling name: the first value that tells the records apart, or the first."""
    leaves = [leaf for leaf in shape.leaves if leaf.is_always_there]
    return max(leaves, key=lambda leaf: len(set(leaf.values)), default=None)


def lists_in(shape: Shape) -> list[Shape]:
    """The outermost elements below it that are more than a value, and repeat or likely could."""
    return [
        found
        for child in shape.branches
        for found in ([child] if child.repeats or _could_repeat(child, shape) else lists_in(child))
    ]


def _could_repeat(shape: Shape, parent: Shape) -> bool:
    if hints.is_thing(parent.name):
        return hints.is_owned(shape.name) or hints.is_event(shape.name)
    holds_lines = any(each.repeats and hints.is_line(each.name) for each in shape.branches)
    has_quantity = any(hints.is_quantity(leaf.name) for leaf in shape.leaves)
    return not holds_lines and (
        has_quantity or (hints.is_line(shape.name) and _measures(shape) > 0)
    )


def _measures(shape: Shape) -> int:
    own = sum(hints.is_decimal(leaf.name) for leaf in shape.leaves)
    return own + sum(_measures(child) for child in shape.branches if not child.repeats)


def lines_of(shape: Shape) -> Shape | None:
    """The list that looks most like a document's lines."""

    def likeness(each: Shape) -> tuple[bool, bool, bool, int]:
        has_quantity = any(hints.is_quantity(leaf.name) for leaf in each.leaves)
        is_extra = hints.is_extra(each.name)
        return not is_extra, hints.is_line(each.name), has_quantity, _measures(each)

    lists = [each for each in lists_in(shape) if not hints.is_event(singular(snake(each.name)))]
    likely = [e for e in lists if e.as_records.elements and (hints.is_line(e.name) or _measures(e))]
    return max(likely, key=likeness, default=None)


def find_records(shape: Shape, name: str) -> list[Shape]:
    """`shape` has an element for each record, and `name` is for one that has no telling name."""
    return _keyed(shape, name) or _unkeyed(shape)


def _keyed(shape: Shape, name: str) -> list[Shape]:
    if not shape.elements:
        return []
    inside = [
        (child, _keyed(child.as_records, name))
        for child in shape.branches
        if not hints.is_packaging(child.name)
    ]
    inside = [(child, found) for child, found in inside if found]
    # An event's own id is not the id of what it carries.
    carried = [(child, found) for child, found in inside if hints.is_payload(child.name)]
    is_known, table = _is_known(shape.name), table_name(shape, name)
    # Around customers or orders, a `tenant_id` makes no record.
    is_wrapper = not _is_known(table) and any(_is_known(found[0].name) for _, found in inside)
    if (is_known or not carried) and (_plain_key if is_wrapper else key_of)(shape, table):
        return [shape]
    if is_known and len(shape.leaves) > 1 and any_key(shape):
        return [shape]
    return _covering(carried or inside)


def _is_known(name: str) -> bool:
    return hints.is_thing(name) or hints.is_event(name)


def _covering(inside: list[tuple[Shape, list[Shape]]]) -> list[Shape]:
    """All that are lists or have telling names, and of the others only enough for each message."""

    def is_sure(child: Shape, found: list[Shape]) -> bool:
        is_list = child.repeats or len(found[0].elements) > len(child.elements)
        return is_list or _is_known(found[0].name)

    records: list[Shape] = []
    covered: set[int] = set()
    for child, found in sorted(
        inside, key=lambda pair: (not is_sure(*pair), hints.is_header(pair[0].name))
    ):
        holders = {number for number, group in enumerate(child.groups) if group}
        if is_sure(child, found) or not holders <= covered:
            records += found
            covered |= holders
    return records


def _unkeyed(shape: Shape) -> list[Shape]:
    lists = [each.as_records for each in lists_in(shape)]
    if len(shape.leaves) > 1 and any_key(shape) and not (lists and len(shape.groups) == 1):
        return [shape]
    for child in [*lists, *(each.as_records for each in shape.branches)]:
        if found := _unkeyed(child):
            return found
    return [shape] if shape.elements and any_key(shape) else []


def table_name(shape: Shape, otherwise: str) -> str:
    """A record without a telling name is named after its queue, or after its first `order_id`."""
    if shape.name and not hints.is_payload(shape.name):
        return singular(snake(shape.name))
    name = singular(snake(otherwise))
    if _is_known(name) or _plain_key(shape, name):
        return name
    return next(filter(_is_known, (stem_of(leaf.name) for leaf in _own(shape))), name)
