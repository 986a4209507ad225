"""A table's column specs, checked and expanded into fields, references and date keys."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from difflib import get_close_matches
from typing import Any

from starfeed.model.file import AttributeSpec, ColumnSpec, Scalar, SourceSpec
from starfeed.model.paths import named, parse_path
from starfeed.model.star import Dimension, Field, Generated, Reference
from starfeed.model.times import DAY_FIRST, MONTH_FIRST
from starfeed.model.values import TypeName, as_text, decimal_mark, read_value

_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_MAX_NAME_BYTES = 63


class MistakeError(Exception):
    """A mistake in the model file, as `place: what to do`."""


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise MistakeError(f"{place}: {error}") from None


def suggestion(name: str, known: Iterable[str]) -> str:
    names = list(known)
    # Swapped letters first: difflib finds `form` closer to `format` than to `from`.
    close = [each for each in names if sorted(each) == sorted(name)]
    close = close or get_close_matches(name, names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from: {', '.join(names) or 'none'}"


def check_name(name: str) -> None:
    if not name or "\0" in name:
        raise ValueError("a name can't be empty or hold a NUL")
    if (excess := len(name.encode()) - _MAX_NAME_BYTES) > 0:
        raise ValueError(f"{name!r} is too long for PostgreSQL; shorten it by {excess} bytes")


def typed(value: Scalar, kind: TypeName, zone: tzinfo) -> Any:
    if "\0" in as_text(value):
        raise ValueError(f"{value!r} holds a NUL, which PostgreSQL can't store; remove it")
    try:
        return read_value(as_text(value), kind, None, zone)
    except ValueError as error:
        raise ValueError(f"{value!r} {error}") from None


def _check_pattern(pattern: str) -> None:
    """strptime would drop a zone's name, and take 1900 for a missing year, without a word."""
    if "%Z" in pattern or pattern.endswith("Z"):
        raise ValueError("this format would ignore the zone; write %z, which reads Z and offsets")
    sample = datetime(2024, 3, 5, tzinfo=UTC)
    with suppress(ValueError, re.error):
        if datetime.strptime(sample.strftime(pattern), pattern).year == sample.year:  # noqa: DTZ007
            return
    raise ValueError(
        f'a date\'s format is "{DAY_FIRST}", "{MONTH_FIRST}" '
        'or a pattern with a year, like "%d/%m/%Y"'
    )


def with_format(field: Field, spec: ColumnSpec | SourceSpec, zone: tzinfo) -> Field:
    """The field with the spec's `format` and `map`."""
    if spec.format is not None:
        if field.type in ("integer", "bigint", "numeric"):
            decimal_mark(spec.format)
        elif field.type not in ("date", "timestamptz"):
            raise ValueError("format is for numbers, dates and times; set the column's type")
        elif spec.format not in (DAY_FIRST, MONTH_FIRST):
            _check_pattern(spec.format)
        field = replace(field, format=spec.format)
    if spec.map is not None:
        codes = {c: None if v == "" else typed(v, field.type, zone) for c, v in spec.map.items()}
        field = replace(field, map=codes)
    return field


class Columns:
    """Collects one table's columns, and refuses two that would have one name."""

    def __init__(
        self, reserved: Iterable[str], dimensions: Mapping[str, Dimension], zone: tzinfo
    ) -> None:
        self._dimensions = dimensions
        self._zone = zone
        self._owners = dict.fromkeys(reserved, "a column that starfeed adds")
        self._owners |= dict.fromkeys(_SYSTEM_COLUMNS, "a system column of PostgreSQL")
        self.stored_as: dict[str, tuple[str, ...]] = {}
        self.generated: list[Generated] = []
        self.references: list[Reference] = []
        self.date_keys: dict[str, str] = {}

    def add(self, place: str, specs: Mapping[str, ColumnSpec]) -> dict[str, Field]:
        fields: dict[str, Field] = {}
        for name, spec in specs.items():
            with at(f"{place}.{name}"):
                made = self._expand(name, spec)
                self.stored_as[name] = tuple(field.name for field in made)
                for field in made:
                    self._keep(name, field, fields)
        return fields

    def _claim(self, column: str, owner: str) -> None:
        check_name(column)
        if column in self._owners:
            raise ValueError(f"column {column!r} collides with {self._owners[column]}; rename it")
        self._owners[column] = f"the one that {owner!r} makes"

    def _keep(self, owner: str, field: Field, fields: dict[str, Field]) -> None:
        twin = fields.get(field.name)
        # Composite keys often share a part, such as a tenant: one path, so one column.
        if twin and replace(twin, required=field.required) == field:
            fields[field.name] = replace(twin, required=twin.required or field.required)
            return
        self._claim(field.name, owner)
        for prefix, wanted in (("previous", field.previous), ("current", field.current)):
            if wanted:
                self._claim(f"{prefix}_{field.name}", owner)
        fields[field.name] = field

    def _expand(self, name: str, spec: ColumnSpec) -> list[Field]:
        if spec.sql is not None:
            if spec.type is None or spec.model_fields_set - {"sql", "type"}:
                raise ValueError("a column with sql takes a type and nothing else")
            self._claim(name, name)
            self.generated.append(Generated(name, spec.type, spec.sql))
            return []
        if spec.dimension is not None:
            fields = self._reference(name, spec, self._dimensions[spec.dimension])
        elif spec.from_ and len(spec.from_) > 1:
            raise ValueError("from is a list only in a reference to a composite key")
        else:
            path = parse_path(spec.from_[0]) if spec.from_ else named(name)
            fields = [Field(name, spec.type or "text", path, bool(spec.required), spec.max_length)]
            if spec.max_length and fields[0].type != "text":
                raise ValueError("max_length is for text columns; remove it")
        if spec.date_key:
            if spec.dimension or spec.type not in ("date", "timestamptz"):
                raise ValueError('date_key needs type = "date" or "timestamptz"')
            self._claim(f"{name}_key", name)
            self.date_keys[f"{name}_key"] = name
        fields = [with_format(field, spec, self._zone) for field in fields]
        if isinstance(spec, AttributeSpec):
            return [self._with_history(field, spec, len(fields)) for field in fields]
        return fields

    def _reference(self, name: str, spec: ColumnSpec, dimension: Dimension) -> list[Field]:
        key = [dimension.fields[column] for column in dimension.key]
        if spec.max_length or spec.type not in (None, key[0].type):
            raise ValueError("a reference takes its type from the dimension's key; remove it here")
        names = [f.name if name == dimension.name else f"{name}_{f.name}" for f in key]
        defaults = [named(each) for each in (names if len(key) > 1 else [name])]
        paths = [parse_path(text) for text in spec.from_] if spec.from_ else defaults
        if len(paths) != len(key):
            raise ValueError(f"from needs one path for each of: {', '.join(dimension.key)}")
        # A dimension's record may be partial, so there a reference is required only on request.
        required = not isinstance(spec, AttributeSpec) if spec.required is None else spec.required
        self._claim(f"{name}_key", name)
        self.references.append(
            Reference(f"{name}_key", dimension.name, tuple(names), spec.required is False)
        )
        return [
            Field(column, part.type, path, required, part.max_length, part.format, part.map)
            for column, part, path in zip(names, key, paths, strict=True)
        ]

    def _with_history(self, field: Field, spec: AttributeSpec, parts: int) -> Field:
        if spec.scope == "version" and spec.scd != 1:
            raise ValueError('scope = "version" needs scd = 1')
        if spec.on_change == "reject" and spec.scd != 0:
            raise ValueError('on_change = "reject" needs scd = 0')
        if spec.previous and (spec.scd == 0 or parts > 1):
            raise ValueError("previous needs a single value that changes; remove it")
        if spec.inferred is not None and spec.dimension:
            raise ValueError("a reference can't have an inferred value; use required = false")
        return replace(
            field,
            scd=spec.scd,
            per_version=spec.scope == "version",
            rejects_change=spec.on_change == "reject",
            previous=spec.previous,
            current=spec.current,
            inferred=None
            if spec.inferred is None
            else typed(spec.inferred, field.type, self._zone),
        )
