"""From the model file to the star, refusing what can't work."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, tzinfo
from graphlib import CycleError, TopologicalSorter
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from lxml import etree

from starfeed.model.columns import (
    Columns,
    MistakeError,
    at,
    check_name,
    suggestion,
    typed,
    with_format,
)
from starfeed.model.file import ColumnSpec, DimensionSpec, FactSpec, ModelFile, QueueSpec, TableSpec
from starfeed.model.paths import Path, named, parse_path
from starfeed.model.star import (
    BATCH_COLUMNS,
    SPAN_COLUMNS,
    Condition,
    Control,
    Dimension,
    Fact,
    Field,
    Star,
)
from starfeed.model.values import TypeName, as_text

_CONTROLS: dict[Control, TypeName] = {
    Control.TIME: "timestamptz",
    Control.SEQUENCE: "bigint",
    Control.DELETED: "boolean",
}


def resolve(file: ModelFile) -> Star:
    if not file.dimensions and not file.facts:
        raise MistakeError("no table is defined; `starfeed init` writes a model to start from")
    warehouse = file.warehouse
    for key, schema in (("schema", warehouse.schema_), ("etl_schema", warehouse.etl_schema)):
        with at(f"warehouse.{key}"):
            check_name(schema)
            if schema.startswith("pg_"):
                raise ValueError("PostgreSQL keeps names that start with pg_; choose another")
    zone = _zone(warehouse.timezone)
    dimensions: dict[str, Dimension] = {}
    for name in _parents_first(file):
        dimensions[name] = _dimension(name, file.dimensions[name], dimensions, zone)
    facts = {name: _fact(name, spec, dimensions, zone) for name, spec in file.facts.items()}
    return Star(
        file=file,
        hash=file.hash(),
        schema=warehouse.schema_,
        etl_schema=warehouse.etl_schema,
        zone=zone,
        dimensions=dimensions,
        facts=facts,
        queues=_queues(file),
    )


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = suggestion(name, available_timezones())
        hint = hint if hint.endswith("?") else "write it like 'Europe/Berlin'"
        raise MistakeError(f"warehouse.timezone: unknown zone {name!r}; {hint}") from None


def _referenced(file: ModelFile, place: str, columns: Mapping[str, ColumnSpec]) -> list[str]:
    for name, spec in columns.items():
        if spec.dimension is not None and spec.dimension not in file.dimensions:
            hint = suggestion(spec.dimension, file.dimensions)
            raise MistakeError(f"{place}.{name}: no dimension {spec.dimension!r}; {hint}")
    return [spec.dimension for spec in columns.values() if spec.dimension is not None]


def _parents_first(file: ModelFile) -> list[str]:
    for name, fact in file.facts.items():
        _referenced(file, f"facts.{name}.columns", fact.columns)
        _referenced(file, f"facts.{name}.lines.columns", fact.lines.columns if fact.lines else {})
    parents = {
        name: _referenced(file, f"dimensions.{name}.columns", spec.columns)
        for name, spec in file.dimensions.items()
    }
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise MistakeError(
            f"dimensions.{cycle[0]}: a cycle of references, {' -> '.join(cycle)}; "
            "make one of them a plain column"
        ) from None


def _element_path(text: str) -> Path:
    path = parse_path(text)
    if path.up or not path.steps or path.steps[-1].attribute:
        raise ValueError(f"{text!r} must name an element, as in order or orders/order")
    return path


def _table(
    place: str, name: str, spec: TableSpec, columns: Columns, fields: dict[str, Field], zone: tzinfo
) -> dict[str, Any]:
    """What dimensions and facts have in common."""
    key: list[str] = []
    for column in spec.key:
        parts = (column,) if column in fields else columns.stored_as.get(column)
        if not parts or not set(parts) <= set(fields):
            hint = suggestion(column, fields)
            raise MistakeError(f"{place}.key: the record has no column {column!r}; {hint}")
        key += [part for part in parts if part not in key]
    for column in key:
        fields[column] = replace(fields[column], required=True)
    controls = {}
    for control, kind in _CONTROLS.items():
        setting = control.name.lower()
        if source := getattr(spec, setting):
            with at(f"{place}.{setting}"):
                twin = fields.get(source.from_)
                field = Field(setting, kind, twin.path if twin else parse_path(source.from_))
                if twin and twin.type != "text":
                    field = replace(field, format=twin.format)
                if twin and twin.type == kind:
                    field = replace(field, map=twin.map)
                controls[control] = with_format(field, source, zone)
    with at(f"{place}.record"):
        record = _element_path(spec.record) if spec.record else named(name)
    with at(f"{place}.where"):
        where = tuple(
            Condition(
                parse_path(path), frozenset(as_text(value).strip().casefold() for value in values)
            )
            for path, values in spec.where.items()
        )
    return {
        "name": name,
        "queue": spec.queue,
        "record": record,
        "where": where,
        "key": tuple(key),
        "fields": fields,
        "controls": controls,
        "generated": tuple(columns.generated),
        "references": tuple(columns.references),
        "date_keys": columns.date_keys,
        "max_future": spec.max_future,
    }


def _dimension(
    name: str, spec: DimensionSpec, parents: dict[str, Dimension], zone: tzinfo
) -> Dimension:
    place = f"dimensions.{name}"
    with at(place):
        check_name(name)
        check_name(f"dim_{name}_current")
        if (
            name == "date"
            or name.removesuffix("_current") in parents
            or f"{name}_current" in parents
        ):
            raise ValueError(f"dim_{name} or its view collides with another table; rename it")
    columns = Columns((f"{name}_key", *SPAN_COLUMNS, *BATCH_COLUMNS), parents, zone)
    fields = columns.add(f"{place}.columns", spec.columns)
    with at(f"{place}.first_valid_from"):
        start = spec.first_valid_from and typed(spec.first_valid_from, "timestamptz", zone)
    return Dimension(
        table=f"dim_{name}",
        absent_is_null=spec.absent == "null",
        first_valid_from=start or None,
        line_fields={},
        **_table(place, name, spec, columns, fields, zone),
    )


def _fact(name: str, spec: FactSpec, dimensions: dict[str, Dimension], zone: tzinfo) -> Fact:
    place = f"facts.{name}"
    with at(place):
        check_name(name)
        check_name(f"fact_{name}")
    reserved = ["date_key", *BATCH_COLUMNS, *(["line_number"] if spec.lines else [])]
    columns = Columns(reserved, dimensions, zone)
    columns.date_keys["date_key"] = spec.as_of
    fields = columns.add(f"{place}.columns", spec.columns)
    if spec.as_of not in fields:
        hint = suggestion(spec.as_of, fields)
        raise MistakeError(f"{place}.as_of: the record has no column {spec.as_of!r}; {hint}")
    if fields[spec.as_of].type not in ("date", "timestamptz"):
        raise MistakeError(f'{place}.as_of: give {spec.as_of!r} type = "timestamptz" or "date"')
    fields[spec.as_of] = replace(fields[spec.as_of], required=True)
    lines, line_fields = None, {}
    if spec.lines:
        with at(f"{place}.lines.record"):
            lines = _element_path(spec.lines.record)
        line_fields = columns.add(f"{place}.lines.columns", spec.lines.columns)
    return Fact(
        table=f"fact_{name}",
        absent_is_null=True,
        as_of=spec.as_of,
        lines=lines,
        line_fields=line_fields,
        **_table(place, name, spec, columns, fields, zone),
    )


def _queues(file: ModelFile) -> dict[str, QueueSpec]:
    tables: list[TableSpec] = [*file.dimensions.values(), *file.facts.values()]
    queues = {spec.queue: file.queues.get(spec.queue, QueueSpec()) for spec in tables if spec.queue}
    for name, queue in file.queues.items():
        with at(f"queues.{name}"):
            if name not in queues:
                raise ValueError(f"no table reads this queue; {suggestion(name, queues)}")
            if queue.routing_key and not queue.exchange:
                raise ValueError("routing_key needs an exchange")
            try:
                etree.XMLParser(encoding=queue.encoding)
            except LookupError:
                raise ValueError(f"unknown encoding {queue.encoding!r}; try 'utf-8'") from None
    for name, spec in file.dimensions.items():
        if spec.queue and queues[spec.queue].ordering == "event_time" and not spec.time:
            raise MistakeError(f'dimensions.{name}: ordering = "event_time" needs its time; add it')
    return queues
