"""The drafted tables as a model file."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from starfeed.drafting import hints
from starfeed.drafting.columns import MAX_COLUMNS, Column, Columns, key_name
from starfeed.drafting.records import named_key, table_name
from starfeed.drafting.references import References
from starfeed.drafting.shapes import Leaf, Roots, Shape, is_unique_in_each, path_of, record_path
from starfeed.drafting.tables import Table
from starfeed.drafting.types import kind_of
from starfeed.drafting.values import Contents

_HEAD = """\
# Drafted by `starfeed init --from`. Review each line marked "guess" before you load anything.
# Every type is a guess too: it fits the samples, and a value that doesn't fit rejects its message.
# A column reads the element of its name, or its `from`, and is text unless it has a `type`.
# In a dimension a change opens a version; add scd = 1 to a column to overwrite it instead.

[warehouse]
timezone = "UTC"  # guess: for times without an offset, and for the calendar
"""


def model_text(
    tables: Sequence[Table], references: References, roots: Roots, json_queues: Sequence[str]
) -> str:
    lines = [_HEAD]
    for queue in json_queues:
        lines += [f"[queues.{_key(queue)}]", 'format = "json"', ""]
    for table in sorted(tables, key=lambda each: bool(each.as_of)):
        lines += _table(table, references[table], roots)
    return "\n".join(lines)


def _table(table: Table, references: dict[Leaf, Table], roots: Roots) -> Iterator[str]:
    section = f"{'facts' if table.as_of else 'dimensions'}.{_key(table.name)}"
    columns = Columns(table, references)
    flag = next(filter(_is_delete_flag, table.contents.leaves), None)
    first = [table.key, *filter(None, [table.as_of]), *(table.holder or ())[:1]]
    rest = [leaf for leaf in table.contents.leaves if leaf not in (table.time, flag)]
    own = {leaf: columns.column(leaf) for leaf in dict.fromkeys([*first, *rest][:MAX_COLUMNS])}
    if not (table.shape and table.queue):
        yield f"[{section}]  # guess: the samples only refer to it; add its queue and columns"
        yield _line("key", [key_name(table)])
    else:
        kind = "a fact, which happened at a time" if table.as_of else "a dimension, with a history"
        yield f"[{section}]  # guess: {kind}"
        yield _line("queue", table.queue, "guess")
        record, _ = record_path(table.shape, roots[table.queue])
        yield _line("record", record, "guess: one record")
        holder = [own[table.holder[0]].name] if table.holder and table.is_keyed_by_holder else []
        yield _line("key", [*holder, key_name(table)], "guess: it must name one for good")
        yield from _times(table, own)
    if flag:
        yield _line("deleted", _control_path(flag, own), "guess")
    yield from _columns(section, list(own.values()), table.contents)
    if table.lines:
        yield from _lines(f"{section}.lines", table, table.lines, columns)
    if table.shape and _has_before_image(table.shape):
        yield f"[[{section}.sources]]  # guess: a change event that deletes it"
        yield from ['record = "before"', 'where = { "../op" = ["d"] }', "deleted = true", ""]


def _times(table: Table, own: Mapping[Leaf, Column]) -> Iterator[str]:
    if table.as_of:
        yield _line(
            "as_of", own[table.as_of].name, "guess: picks the day, and dimensions' versions"
        )
    if table.time:
        format = kind_of(table.time).format
        path = _control_path(table.time, own)
        time = {"from": path, "format": format} if format else path
        yield _line("time", time, "guess: when the record took effect")
    else:
        yield '# time = "..."  # None was found, so a record takes effect at its message\'s time.'
    if _is_partial(table):
        yield _line("absent", "keep", "guess: some samples are partial, and wait for a whole one")


def _control_path(leaf: Leaf, own: Mapping[Leaf, Column]) -> str:
    """A bare name would mean the column of that name, which may read something else."""
    names = [column.name for other, column in own.items() if other is not leaf]
    return f"./{leaf.path}" if leaf.path in names else leaf.path


def _is_partial(table: Table) -> bool:
    lacks_lines = table.lines is not None and not all(table.lines.groups)
    return table.as_of is not None and (lacks_lines or not table.as_of.is_always_there)


def _lines(section: str, table: Table, lines: Shape, columns: Columns) -> Iterator[str]:
    own = {leaf: columns.column(leaf) for leaf in table.line_contents.leaves[:MAX_COLUMNS]}
    yield f"[{section}]"
    yield _line("record", path_of(lines.steps), "guess: each is a row")
    key = named_key(lines.as_records, table_name(lines, ""))
    if key and key in own and _is_partial(table) and is_unique_in_each(key, lines):
        yield _line("key", [own[key].name], "guess: a partial record changes only its own lines")
        if flag := next(filter(_is_delete_flag, own), None):
            yield _line("deleted", _control_path(flag, own), "guess")
            del own[flag]
    yield from _columns(section, list(own.values()), table.line_contents)


def _is_delete_flag(leaf: Leaf) -> bool:
    return len(leaf.steps) == 1 and hints.is_deleted(leaf.name) and kind_of(leaf).type == "boolean"


def _has_before_image(shape: Shape) -> bool:
    """As Debezium's change events do."""
    parents = shape.parent.elements if shape.name == "after" and shape.parent else []
    beside = Shape.of("", dict.fromkeys(parents)).leaves  # each parent once
    codes = {code for leaf in beside if leaf.name == "op" for code in leaf.values}
    return bool(codes) and codes <= set("crud")


def _columns(section: str, columns: Sequence[Column], contents: Contents) -> Iterator[str]:
    yield from ["", f"[{section}.columns]"]
    yield from (_line(*column) for column in columns)
    if len(contents.leaves) > MAX_COLUMNS:
        yield f"# Not read: the values after the first {MAX_COLUMNS}."
    for path in contents.unread:
        yield f"# Not read: {path}, which is a list. A column can read it with `many`, or a [test]."
    yield ""


def _line(name: str, value: Any, remark: str | None = None) -> str:
    return f"{_key(name)} = {_value(value)}" + (f"  # {remark}" if remark else "")


def _key(name: str) -> str:
    return name if re.fullmatch(r"\w+", name, re.ASCII) else _value(name)


def _value(value: Any) -> str:
    """JSON and TOML write booleans, lists and printable strings alike."""
    if isinstance(value, dict):
        return f"{{ {', '.join(map(_line, value, value.values()))} }}" if value else "{}"
    return json.dumps(value, ensure_ascii=False)
