"""A table's values as named columns."""

from collections import Counter
from typing import Any, NamedTuple

from starfeed.drafting import hints
from starfeed.drafting.names import snake, unused
from starfeed.drafting.shapes import Leaf
from starfeed.drafting.tables import Table
from starfeed.drafting.types import kind_of
from starfeed.model.columns import SYSTEM_COLUMNS
from starfeed.model.paths import loose
from starfeed.model.star import BATCH_COLUMNS, SPAN_COLUMNS

MAX_COLUMNS = 200
_RESERVED = (*SYSTEM_COLUMNS, *BATCH_COLUMNS, *SPAN_COLUMNS, "date_key", "line_number")
# These say too little without the name of the element that they are in.
_VAGUE = {*hints.KEY_ENDINGS, "name", "type", "value", "amount", "date", "text", "description"}


class Column(NamedTuple):
    name: str
    keys: dict[str, Any]
    remark: str | None = None


def key_name(table: Table) -> str:
    name = snake(table.key.name)
    if name in (*hints.KEY_ENDINGS, *_RESERVED):
        name = f"{table.name}_{name}"
    return f"{table.name}_id" if name == f"{table.name}_key" else name


class Columns:
    def __init__(self, table: Table, references: dict[Leaf, Table]) -> None:
        self._table, self._references = table, references
        self._taken = {*_RESERVED, f"{table.name}_key", key_name(table)}
        for target in references.values():
            self._taken |= {target.name, f"{target.name}_key", key_name(target)}
        leaves = [*table.contents.leaves, *table.line_contents.leaves]
        self._endings = Counter(
            snake(*leaf.words[start:]) for leaf in leaves for start in range(len(leaf.words))
        )

    def column(self, leaf: Leaf) -> Column:
        table, kind = self._table, kind_of(leaf)
        if target := self._references.get(leaf):
            keys: dict[str, Any] = {"dimension": target.name, "from": leaf.path}
            if table.as_of and not leaf.is_always_there:
                keys["required"] = False
            name = unused(target.name, (*_RESERVED, key_name(table)))
            return Column(name, keys, "guess: a reference")
        name = key_name(table) if leaf is table.key else self._name(leaf)
        is_found_by_name = not leaf.steps if not table.shape else self._finds(name, leaf)
        keys = {} if is_found_by_name else {"from": leaf.path}
        keys |= {} if kind.type == "text" else {"type": kind.type}
        keys |= {"format": kind.format} if kind.format else {}
        if leaf.repeats:
            return Column(name, keys | {"many": "join"}, 'guess: or "sum", "count", "first"')
        doubt = kind.doubt or (None if leaf.values else "no sample has a value")
        return Column(name, keys, doubt and f"guess: text; {doubt}")

    def _finds(self, name: str, leaf: Leaf) -> bool:
        is_alone = self._endings[snake(leaf.name)] <= 1 or name == leaf.path
        return is_alone and loose(name) == loose(leaf.path)

    def _name(self, leaf: Leaf) -> str:
        """The shortest ending of its path that no other value has."""
        endings = [snake(*leaf.words[start:]) for start in reversed(range(len(leaf.words)))]
        clear = (each for each in endings if self._endings[each] <= 1 and each not in _VAGUE)
        name = next(clear, endings[-1])
        name = unused(f"source_{name}" if name in _RESERVED else name, self._taken)
        self._taken.add(name)
        return name
