"""From the model file to the star, refusing what can't work."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import tzinfo
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar
from zoneinfo import available_timezones

from starfeed.model import tables
from starfeed.model.column_spec import ColumnSpec
from starfeed.model.columns import check_name
from starfeed.model.field import Field
from starfeed.model.file import DimensionSpec, ModelFile
from starfeed.model.mistakes import MistakeError, at, suggestion
from starfeed.model.queues import queue_hooks, resolve_queues
from starfeed.model.sources import Spec, other_sources, with_queue_markers
from starfeed.model.star import Star, Table
from starfeed.model.zones import zone_named

T = TypeVar("T", bound=Table)


def resolve(file: ModelFile) -> Star:
    if not file.dimensions and not file.facts:
        raise MistakeError("no table is defined; `starfeed init` writes a model to start from")
    warehouse = file.warehouse
    for key, schema in (("schema", warehouse.schema_), ("etl_schema", warehouse.etl_schema)):
        with at(f"warehouse.{key}"):
            check_name(schema)
            if schema.startswith("pg_"):
                raise ValueError("PostgreSQL keeps names that start with pg_; choose another")
    zone = _zone("warehouse", warehouse.timezone, file)
    keys: dict[str, list[Field]] = {}
    dimensions = {}
    for name in _parents_first(file):
        place, spec = f"dimensions.{name}", file.dimensions[name]
        keys[name] = _business_key(place, name, spec, keys, zone)
        dimensions[name] = _with_sources(tables.dimension, place, name, spec, keys, file)
    facts = {
        name: _with_sources(tables.fact, f"facts.{name}", name, spec, keys, file)
        for name, spec in file.facts.items()
    }
    return Star(
        file=file,
        hash=file.hash(),
        schema=warehouse.schema_,
        etl_schema=warehouse.etl_schema,
        zone=zone,
        dimensions=dimensions,
        facts=facts,
        queues=resolve_queues(file, [*dimensions.values(), *facts.values()]),
        hooks=queue_hooks(file),
    )


def _business_key(
    place: str, name: str, spec: DimensionSpec, keys: tables.Keys, zone: tzinfo
) -> list[Field]:
    """Found first, since the dimension may refer to itself."""
    columns = {column: each for column, each in spec.columns.items() if each.dimension != name}
    if own := [column for column in spec.key if column in spec.columns.keys() - columns.keys()]:
        raise MistakeError(f"{place}.key: {own[0]!r} refers to the dimension itself; choose others")
    bare = tables.dimension(place, name, spec.model_copy(update={"columns": columns}), keys, zone)
    return [bare.fields[column] for column in bare.key]


def _with_sources(
    make: Callable[[str, str, Spec, tables.Keys, tzinfo], T],
    place: str,
    name: str,
    spec: Spec,
    keys: tables.Keys,
    file: ModelFile,
) -> T:
    def source(place: str, spec: Spec) -> T:
        zone = _zone(place, spec.timezone or file.warehouse.timezone, file)
        table, queue = make(place, name, spec, keys, zone), file.queues.get(spec.queue or "")
        return with_queue_markers(table, queue) if queue else table

    first, others = source(place, spec), []
    for own_place, own_spec, reads_lines in other_sources(place, spec):
        other = replace(source(own_place, own_spec), is_live=first.is_live)
        if list(other.all_fields) != list(first.all_fields):
            raise MistakeError(
                f"{own_place}: columns that share a part of a key must read it from one path, "
                "in every source or in none"
            )
        others.append(other if reads_lines else replace(other, lines=None))
    table = replace(first, other_sources=tuple(others))
    for column in table.all_fields:
        readers = [each for each in table.sources if column in each.slots and not each.deletes_all]
        if not readers and not all(each.deletes_all for each in table.sources):
            raise MistakeError(f"{place}: no source reads {column!r}; give it a path")
        if column in table.line_fields and not table.line_key:
            _require_whole_lines(place, table, column)
    return table


def _require_whole_lines(place: str, table: Table, column: str) -> None:
    if any(each.lines and column not in each.slots for each in table.sources):
        raise MistakeError(
            f"{place}: lines without a key are replaced whole, so a source can't leave "
            f"{column!r} as it is; add lines.key"
        )


def _zone(place: str, name: str, file: ModelFile) -> tzinfo:
    try:
        return zone_named(name, file.warehouse.clock_change)
    except (KeyError, ValueError, OSError):
        hint = suggestion(name, available_timezones())
        hint = hint if hint.endswith("?") else "write it like 'Europe/Berlin'"
        raise MistakeError(f"{place}.timezone: unknown zone {name!r}; {hint}") from None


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
        name: [
            each
            for each in _referenced(file, f"dimensions.{name}.columns", spec.columns)
            if each != name
        ]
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
