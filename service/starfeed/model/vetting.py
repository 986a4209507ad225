"""Refuses a model file whose paths are not valid, or that has a key with no effect.

A stored model is spared this, since it must resolve even if an earlier release let such by.
"""

from collections.abc import Container, Iterator, Mapping
from datetime import UTC, tzinfo

from starfeed.model.cleaning import Call, editor_of
from starfeed.model.column_spec import AttributeSpec, ColumnSpec, ControlSpec, ReadingSpec
from starfeed.model.conversion import checked_converter
from starfeed.model.field import Control, Field
from starfeed.model.file import DimensionSpec, FactSpec, SourceSpec
from starfeed.model.mistakes import MistakeError, at, suggestion
from starfeed.model.paths import parse_record
from starfeed.model.reading_keys import markers
from starfeed.model.sources import Spec, other_sources
from starfeed.model.star import Fact, Star, Table
from starfeed.model.templates import Template, parse_from
from starfeed.model.zones import FIRST, LAST

# A key, and why it has no effect.
Idle = Iterator[tuple[str, str]]


def vet(star: Star) -> None:
    file = star.file
    for name, dimension in file.dimensions.items():
        _vet_sources(f"dimensions.{name}", dimension, star.dimensions[name])
        if star.dimensions[name].first_valid_from in (FIRST, LAST):
            raise MistakeError(
                f"dimensions.{name}.first_valid_from: that is an infinity; write 1900-01-01"
            )
    for name, fact in file.facts.items():
        _vet_sources(f"facts.{name}", fact, star.facts[name])
        _vet_personal(f"facts.{name}", star.facts[name])
    zones = {source.zone for table in star.tables.values() for source in table.sources}
    if file.warehouse.clock_change and zones | {star.zone} == {UTC}:
        raise MistakeError("warehouse.clock_change: no clock changes in UTC; set the timezone")
    for name, queue in file.queues.items():
        if both := sorted(markers(queue.null) & markers(queue.keep)):
            raise MistakeError(
                f"queues.{name}: {both[0]!r} is in both null and keep; remove it from one"
            )


def _vet_personal(place: str, fact: Fact) -> None:
    references = [each.column for each in fact.references]
    keys = {*fact.row_key, *(name for each in fact.references for name in each.fields)}
    for name, field in fact.all_fields.items():
        if field.personal is None:
            continue
        if field.personal not in references:
            wanted, *known = (each.removesuffix("_key") for each in (field.personal, *references))
            raise MistakeError(
                f"{place}: {name} has personal = {wanted!r}, which is none of this fact's "
                f"references; {suggestion(wanted, known)}"
            )
        if name in keys | fact.demanded:
            raise MistakeError(
                f"{place}: {name} can't be personal, since a row can't do without a key, a "
                "reference, its as_of or a partial fact's required column"
            )


def _vet_sources(place: str, spec: Spec, table: Table) -> None:
    _vet_source(place, spec, table, None)
    others = zip(other_sources(place, spec), table.other_sources, spec.sources, strict=True)
    for (own_place, own_spec, _), source, given in others:
        _vet_source(own_place, own_spec, source, given)


def _vet_source(
    place: str, spec: DimensionSpec | FactSpec, table: Table, given: SourceSpec | None
) -> None:
    """`given` is what another source sets itself. A key that it only inherits may be idle there."""
    with at(f"{place}.record"):
        parse_record(spec.record or "/")
    with at(f"{place}.where"):
        for path in spec.where:
            parse_from(path)
    for control in (Control.TIME, Control.SEQUENCE, Control.DELETED):
        setting = control.name.lower()
        if isinstance(own := getattr(spec, setting), ControlSpec):
            with at(f"{place}.{setting}"):
                _vet_reading(own, table.controls[control], table.zone, table.fields)
    _vet_columns(f"{place}.columns", spec.columns, table, given.columns if given else None)
    if isinstance(spec, FactSpec) and (lines := spec.lines):
        with at(f"{place}.lines.record"):
            parse_record(lines.record, is_lines=True)
        if lines.deleted:
            with at(f"{place}.lines.deleted"):
                flag = table.controls[Control.LINE_DELETED]
                _vet_reading(lines.deleted, flag, table.zone, table.line_fields)
        overrides = (given.lines.columns if given.lines else {}) if given else None
        _vet_columns(f"{place}.lines.columns", lines.columns, table, overrides)


def _vet_columns(
    place: str,
    specs: Mapping[str, ColumnSpec],
    table: Table,
    overrides: Mapping[str, Container[str]] | None,
) -> None:
    stored_as = {each.column: each.fields[0] for each in table.references}
    for name, spec in specs.items():
        if spec.sql is None and (overrides is None or name in overrides):
            field = table.all_fields[stored_as[f"{name}_key"] if spec.dimension else name]
            with at(f"{place}.{name}"):
                own = None if overrides is None else overrides[name]
                _vet_reading(spec, field, table.zone, (), own)
                if name in (*table.key, *table.line_key, table.as_of) and not spec.dimension:
                    _refuse(_idle_on_key(spec, name in table.key), own)


def _vet_reading(
    spec: ColumnSpec | ControlSpec,
    field: Field,
    zone: tzinfo,
    columns: Container[str],
    own: Container[str] | None = None,
) -> None:
    for text in [spec.from_] if isinstance(spec.from_, str) else spec.from_ or ():
        if text not in columns:
            parse_from(text)
    _refuse(_idle(spec, field), own)
    source = field.path
    has_call = any(isinstance(edit, Call) for edit in field.edits)
    if isinstance(source, Template) and not source.parts and not has_call:
        try:
            checked_converter(field, zone)(editor_of(field.edits)(source.literals[0]) or None)
        except ValueError as error:
            raise ValueError(f"value {source.literals[0]!r} {error}") from None


def _refuse(idle: Idle, own: Container[str] | None) -> None:
    for key, why in idle:
        if own is None or key in own:
            raise ValueError(f"{key} has no effect, since {why}; remove it")


def _idle(spec: ColumnSpec | ControlSpec, field: Field) -> Idle:
    def given(why: str, *keys: str) -> Idle:
        return ((key, why) for key in keys if getattr(spec, key, None) is not None)

    if spec.value is not None:
        if spec.from_ is not None:
            yield "from", "value takes its place"
        yield from given("value is a constant", "null", "keep", "many")
    if isinstance(field.path, Template) and not field.path.is_choice:
        yield from given("a template makes one text of one match for each part", "many")
    if field.many != "join":
        yield from given('only many = "join" has one', "separator")
    if field.many == "count":
        yield from given("a count doesn't read the values", "map", "format")
    if field.map is not None:
        yield from given("map gives every value", "format", "max_length")
    if field.type != "text" and not _passes_text_on(spec):
        yield from given(f"the column's type is {field.type}", "case")


def _passes_text_on(spec: ReadingSpec) -> bool:
    return spec.call is not None or spec.map is not None


def _idle_on_key(spec: ColumnSpec, is_business_key: bool) -> Idle:
    if spec.required is False:
        yield "required", "keys and as_of are always required"
    if isinstance(spec, AttributeSpec) and is_business_key:
        for key in sorted(AttributeSpec.model_fields.keys() - ColumnSpec.model_fields.keys()):
            if getattr(spec, key) != AttributeSpec.model_fields[key].default:
                yield key, "a business key never changes"
