"""A record's values, from all the elements in it that are no tables of their own."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from starfeed.drafting import hints
from starfeed.drafting.records import named_key, table_name
from starfeed.drafting.shapes import Leaf, Shape, is_unique_in_each

_MAX_ROLES = 8


@dataclass
class Contents:
    leaves: list[Leaf] = field(default_factory=list)
    # Members that it describes in passing, such as an order's customer, by their keys.
    members: dict[Leaf, Shape] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)  # paths of lists that give no columns


def contents_of(shape: Shape, but: Container[Shape]) -> Contents:
    contents = Contents()
    _collect(shape, but, contents)
    return contents


def _collect(shape: Shape, but: Container[Shape], contents: Contents) -> None:
    contents.leaves += shape.leaves
    for child in shape.branches:
        if child in but:
            continue
        if not child.repeats and (key := _member_key(child)):
            contents.leaves.append(key)
            contents.members[key] = child.as_records
        elif not child.repeats:
            _collect(child, but, contents)
        elif roles := list(_by_role(child)):
            for teller, role in roles:
                _collect(role, but, contents)
                told = (*role.steps, *teller.steps)
                contents.leaves = [leaf for leaf in contents.leaves if leaf.steps != told]
        else:
            contents.unread.append("/".join(child.steps))


def _member_key(shape: Shape) -> Leaf | None:
    records = shape.as_records
    if not hints.is_thing(shape.name) or len(records.leaves) + len(records.branches) < 2:
        return None
    key = named_key(records, table_name(shape, ""))
    return key and next(
        each for each in shape.leaves if each.steps[len(shape.steps) :] == key.steps
    )


def _by_role(shape: Shape) -> Iterator[tuple[Leaf, Shape]]:
    """`Address[@type='Billing']` and `Address[@type='Shipping']`, if one value tells them apart."""
    records = shape.as_records
    if len(records.elements) < len(shape.elements):
        return
    for leaf in records.leaves:
        roles = {text.casefold(): text for text in leaf.values}
        is_usable = len(leaf.steps) == 1 and leaf.is_always_there and len(roles) <= _MAX_ROLES
        if not (is_usable and hints.is_role(leaf.name) and all(map(_is_code, roles))):
            continue
        if not is_unique_in_each(leaf, shape):
            continue
        role_of = dict(zip(records.elements, map(str.casefold, leaf.values), strict=True))
        for role, text in roles.items():
            yield (
                leaf,
                Shape(
                    shape.name,
                    [[each for each in group if role_of[each] == role] for group in shape.groups],
                    (*shape.steps[:-1], f"{shape.name}[{leaf.path}='{text}']"),
                    (*shape.words, text)
                    if text[0].isalpha()
                    else (*shape.words[:-1], f"{shape.name} {text}"),
                ),
            )
        return


def _is_code(text: str) -> bool:
    return len(text) <= 20 and text.replace("_", "").replace("-", "").isalnum()
