"""Each other source of a table, written out in full as if it were the table's only one."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from starfeed.model.column_spec import STORAGE_KEYS, ColumnSpec
from starfeed.model.field import Field
from starfeed.model.file import (
    DimensionSpec,
    FactSpec,
    LinesSpec,
    QueueSpec,
    SourceLinesSpec,
    SourceSpec,
)
from starfeed.model.mistakes import MistakeError, suggestion, validated
from starfeed.model.reading_keys import markers
from starfeed.model.star import Table

Spec = TypeVar("Spec", DimensionSpec, FactSpec)
T = TypeVar("T", bound=Table)
Column = TypeVar("Column", bound=ColumnSpec)

_INHERITED = ("queue", "record", "where", "time", "sequence", "deleted", "absent", "timezone")


def other_sources(place: str, spec: Spec) -> Iterator[tuple[str, Spec, bool]]:
    """For each: its place in the file, its spec, and whether it reads lines."""
    for number, source in enumerate(spec.sources, 1):
        own_place = f"{place}.sources[{number}]"
        given = {name: getattr(source, name) for name in _INHERITED}
        # `time = false` and the like take away what the table has.
        changes = {k: None if v is False else v for k, v in given.items() if v is not None}
        changes["columns"] = _overlaid(f"{own_place}.columns", spec.columns, source.columns)
        lines: LinesSpec | None = getattr(spec, "lines", None)
        if source.lines is not None and lines is None:
            raise MistakeError(f"{own_place}.lines: the table has no lines; remove it")
        if source.lines and lines:
            changes["lines"] = _lines(f"{own_place}.lines", lines, source.lines)
        _refuse_shadowed(own_place, spec, number, source)
        yield own_place, spec.model_copy(update=changes), source.lines is not False


def with_queue_markers(table: T, queue: QueueSpec) -> T:
    """The queue's `null` and `keep`, for what is read from a message, is no key, and has none."""

    def marked(field: Field, is_key: bool) -> Field:
        if is_key or not field.path.paths:
            return field
        null = markers(queue.null) - (field.keep or set()) if field.null is None else field.null
        keep = markers(queue.keep) - (field.null or set()) if field.keep is None else field.keep
        return replace(field, null=null, keep=keep)

    return replace(
        table,
        fields={n: marked(field, n in table.key) for n, field in table.fields.items()},
        line_fields={n: marked(f, n in table.line_key) for n, f in table.line_fields.items()},
        controls={control: marked(field, False) for control, field in table.controls.items()},
    )


def _refuse_shadowed(place: str, spec: Spec, number: int, source: SourceSpec) -> None:
    def takes(each: SourceSpec) -> tuple[object, ...]:
        where = spec.where if each.where is None else each.where
        return each.queue or spec.queue, each.record or spec.record, where

    queue, record, where = takes(source)
    for earlier in (SourceSpec(), *spec.sources[: number - 1]):
        if takes(earlier) in ((queue, record, where), (queue, record, {})):
            raise MistakeError(
                f"{place}: an earlier source takes all its records; give it another queue or "
                "record, or give the earlier one a `where`"
            )


def _lines(place: str, lines: LinesSpec, source: SourceLinesSpec) -> LinesSpec:
    return lines.model_copy(
        update={
            "record": source.record or lines.record,
            "deleted": lines.deleted if source.deleted is None else source.deleted or None,
            "columns": _overlaid(f"{place}.columns", lines.columns, source.columns),
        }
    )


def _overlaid(
    place: str, columns: Mapping[str, Column], overrides: Mapping[str, dict[str, Any]]
) -> dict[str, Column]:
    result = dict(columns)
    for name, keys in overrides.items():
        if name not in columns:
            raise MistakeError(
                f"{place}: the table has no column {name!r}; {suggestion(name, columns)}"
            )
        if fixed := sorted(STORAGE_KEYS & keys.keys()):
            raise MistakeError(
                f"{place}.{name}: {fixed[0]} is the same for every source; remove it"
            )
        # Not `exclude_unset`, which a stored model would answer differently.
        own = columns[name].model_dump(by_alias=True, exclude_defaults=True)
        if keys.keys() & {"from", "value"}:  # The one takes the place of the other.
            own = {key: value for key, value in own.items() if key not in ("from", "value")}
        if own.get("many") == "count":  # which gave the column its type
            own.setdefault("type", "integer")
        result[name] = validated(type(columns[name]), own | keys, f"{place}.{name}")
    return result
