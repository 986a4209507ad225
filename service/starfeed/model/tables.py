"""One source of one table, from its keys in the model file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import tzinfo
from typing import Any

from starfeed.model.column_spec import ControlSpec
from starfeed.model.columns import Columns, check_name
from starfeed.model.field import Condition, Control, Field
from starfeed.model.file import DimensionSpec, FactSpec, TableSpec
from starfeed.model.mistakes import MistakeError, at, suggestion
from starfeed.model.paths import ElementPath, named, parse_record
from starfeed.model.reading_keys import typed, with_reading
from starfeed.model.star import BATCH_COLUMNS, SPAN_COLUMNS, Dimension, Fact
from starfeed.model.templates import from_or_name
from starfeed.model.values import TypeName, as_text

# Each dimension's business key.
Keys = Mapping[str, Sequence[Field]]

_CONTROLS: dict[Control, TypeName] = {
    Control.TIME: "timestamptz",
    Control.SEQUENCE: "bigint",
    Control.DELETED: "boolean",
}


def dimension(place: str, name: str, spec: DimensionSpec, keys: Keys, zone: tzinfo) -> Dimension:
    with at(place):
        check_name(name)
        check_name(f"dim_{name}_current")
        if (
            name == "date"
            or name.removesuffix("_current") in keys.keys() - {name}
            or f"{name}_current" in keys
        ):
            raise ValueError(f"dim_{name} or its view collides with another table; rename it")
    columns = Columns((f"{name}_key", *SPAN_COLUMNS, *BATCH_COLUMNS), keys, zone, name)
    columns.name_references(spec.columns)
    fields = columns.add(f"{place}.columns", spec.columns)
    with at(f"{place}.first_valid_from"):
        given = spec.first_valid_from
        start = typed(given, "timestamptz", zone) if given else None
    return Dimension(
        table=f"dim_{name}",
        absent_is_null=spec.absent == "null",
        first_valid_from=start,
        line_fields={},
        **_table(place, name, spec, columns, fields, zone),
    )


def fact(place: str, name: str, spec: FactSpec, keys: Keys, zone: tzinfo) -> Fact:
    with at(place):
        check_name(name)
        check_name(f"fact_{name}")
    lines = spec.lines
    reserved = ["date_key", *BATCH_COLUMNS, *(["line_number"] if lines and not lines.key else [])]
    columns = Columns(reserved, keys, zone)
    columns.date_keys["date_key"] = spec.as_of
    columns.name_references(spec.columns, lines.columns if lines else {})
    fields = columns.add(f"{place}.columns", spec.columns)
    if spec.as_of not in fields:
        hint = suggestion(spec.as_of, fields)
        raise MistakeError(f"{place}.as_of: the record has no column {spec.as_of!r}; {hint}")
    if fields[spec.as_of].type not in ("date", "timestamptz"):
        raise MistakeError(f'{place}.as_of: give {spec.as_of!r} type = "timestamptz" or "date"')
    _require(f"{place}.as_of", fields, spec.as_of)
    line_fields = columns.add(f"{place}.lines.columns", lines.columns, fields) if lines else {}
    common = _table(place, name, spec, columns, fields, zone)
    if lines:
        common["lines"] = _element_path(lines.record, is_lines=True)
        common["line_key"] = _key(
            f"{place}.lines.key", lines.key or (), columns, line_fields, fields
        )
        if lines.deleted:
            with at(f"{place}.lines.deleted"):
                if not lines.key:
                    raise ValueError("it needs lines.key, which says what line to remove")
                flag = _control("deleted", "boolean", lines.deleted, line_fields, zone)
            common["controls"][Control.LINE_DELETED] = flag
    return Fact(
        table=f"fact_{name}",
        absent_is_null=spec.absent == "null",
        as_of=spec.as_of,
        has_lines=bool(lines),
        line_fields=line_fields,
        **common,
    )


def _table(
    place: str, name: str, spec: TableSpec, columns: Columns, fields: dict[str, Field], zone: tzinfo
) -> dict[str, Any]:
    """What dimensions and facts have in common."""
    key = _key(f"{place}.key", spec.key, columns, fields, {})
    controls = {}
    for control, kind in _CONTROLS.items():
        setting = control.name.lower()
        if isinstance(given := getattr(spec, setting), ControlSpec):
            with at(f"{place}.{setting}"):
                controls[control] = _control(setting, kind, given, fields, zone)
    record = _element_path(spec.record) if spec.record else ElementPath(name, (named(name),))
    where = tuple(
        Condition(from_or_name(path), frozenset(as_text(v).strip().casefold() for v in values))
        for path, values in spec.where.items()
    )
    return {
        "name": name,
        "queue": spec.queue,
        "record": record,
        "where": where,
        "key": key,
        "fields": fields,
        "controls": controls,
        "generated": tuple(columns.generated),
        "references": tuple(columns.references),
        "date_keys": columns.date_keys,
        "max_future": spec.max_future,
        "zone": zone,
        "is_live": bool(spec.queue) or any(source.queue for source in spec.sources),
        "deletes_all": spec.deleted is True,
        "description": spec.description,
        "descriptions": columns.descriptions,
    }


def _key(
    place: str,
    names: Sequence[str],
    columns: Columns,
    fields: dict[str, Field],
    header: Mapping[str, Field],
) -> tuple[str, ...]:
    """The stored columns of a key, which become required. A line's key omits those of `header`."""
    key: list[str] = []
    for name in names:
        stored = (name,) if name in fields else columns.stored_as.get(name, ())
        parts = [part for part in stored if part not in header]
        if not parts or not set(parts) <= set(fields):
            whose = "a line" if header else "the record"
            raise MistakeError(
                f"{place}: {whose} has no column {name!r}; {suggestion(name, fields)}"
            )
        key += [part for part in parts if part not in key]
    for name in key:
        if not fields[name].is_read:
            raise MistakeError(f"{place}: every source must read {name!r}; give it a path")
        _require(place, fields, name)
    return tuple(key)


def _require(place: str, fields: dict[str, Field], name: str) -> None:
    if fields[name].default is not None:
        raise MistakeError(f"{place}: {name!r} is required, so it can't have a default; remove it")
    fields[name] = replace(fields[name], required=True)


def _control(
    setting: str, kind: TypeName, spec: ControlSpec, fields: Mapping[str, Field], zone: tzinfo
) -> Field:
    if spec.from_ is None and spec.value is None:
        raise ValueError("'from' is missing; add it")
    field = Field(setting, kind, from_or_name(spec.from_ or setting))
    if twin := fields.get(spec.from_ or ""):  # It names a column, and is found as that is.
        field = replace(field, path=twin.path, null=twin.null, keep=twin.keep, edits=twin.edits)
        if twin.type == kind or twin.many in ("first", "last"):
            field = replace(field, many=twin.many)
        if twin.type != "text":
            field = replace(field, format=twin.format)
        if twin.type == kind:
            field = replace(field, map=twin.map)
    return with_reading(field, spec, zone)


def _element_path(text: str, is_lines: bool = False) -> ElementPath:
    """A stored model may hold a text that `vetting.py` now refuses in a file."""
    try:
        return parse_record(text, is_lines)
    except ValueError:
        return ElementPath(text, (named(text),))
