"""Which values refer to a dimension, and the dimensions that only such references show."""

from collections.abc import Iterator
from datetime import datetime

from starfeed.drafting.names import snake, unused
from starfeed.drafting.records import refers_to, stem_of, table_name
from starfeed.drafting.shapes import Leaf, Roots, record_path
from starfeed.drafting.tables import Table, tables_of
from starfeed.drafting.types import kind_of
from starfeed.model.paths import loose

# Of each table: the dimension that each of its references leads to.
References = dict[Table, dict[Leaf, Table]]


def with_members(tables: list[Table], roots: Roots, now: datetime) -> list[Table]:
    """Adds those that records describe in passing or that facts name, and makes names unique."""
    tables = list(tables)
    for table in tables:  # which grows, so that a member's own members are found
        for contents in (table.contents, table.line_contents):
            for key, shape in contents.members.items():
                if (name := table_name(shape, "")) in [each.name for each in tables]:
                    continue
                if table.queue and record_path(shape, roots[table.queue])[1]:
                    tables += tables_of(shape, table.queue, roots, now)
                else:
                    tables.append(_bare(name, key))
    for table in [each for each in tables if each.as_of]:
        for leaf in _candidates(table):
            stem = len(leaf.words) < 3 and (refers_to(leaf.name) or refers_to(snake(*leaf.words)))
            if stem and leaf.values and stem not in [each.name for each in tables]:
                tables.append(_bare(stem, leaf))
    taken = {"date"}
    for table in tables:
        table.name = unused(table.name.removesuffix("_current"), taken)
        taken.add(table.name)
    return tables


def _bare(name: str, reference: Leaf) -> Table:
    return Table(name, Leaf((), (reference.name,), [[text] for text in reference.values]))


def _candidates(table: Table) -> Iterator[Leaf]:
    leaves = (*table.contents.leaves, *table.line_contents.leaves)
    own = table.key, table.as_of, table.time
    return (leaf for leaf in leaves if leaf not in own and not leaf.repeats)


def find_references(tables: list[Table]) -> References:
    dimensions = {loose(each.name): each for each in tables if not each.as_of}
    found: References = {table: dict([table.holder] if table.holder else []) for table in tables}

    def leads(start: Table, end: Table) -> bool:
        return start is end or any(leads(each, end) for each in found[start].values())

    for table in tables:
        members = table.contents.members | table.line_contents.members
        # A member that is described has the first claim.
        for leaf in sorted(_candidates(table), key=lambda each: each not in members):
            names = [loose(table_name(members[leaf], ""))] if leaf in members else _stems(leaf)
            for target in (dimensions[name] for name in names if name in dimensions):
                is_free = target not in found[table].values() and not leads(target, table)
                if is_free and kind_of(target.key).read(leaf) is not None:
                    found[table][leaf] = target
                    break
    return found


def _stems(leaf: Leaf) -> list[str]:
    """Of `Customer`, `customer_id` or `customer/id`."""
    names = leaf.name, stem_of(leaf.name), stem_of(snake(*leaf.words[-2:]))
    return [loose(name) for name in names]
