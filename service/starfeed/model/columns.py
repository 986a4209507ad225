"""A table's column specs, checked and expanded into fields, references and date keys."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import tzinfo

from starfeed.model.column_spec import AttributeSpec, ColumnSpec
from starfeed.model.field import Field
from starfeed.model.mistakes import at
from starfeed.model.paths import loose, named
from starfeed.model.reading_keys import read_like, typed, with_reading
from starfeed.model.star import Generated, Reference
from starfeed.model.templates import from_or_name

SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_MAX_NAME_BYTES = 63


def check_name(name: str) -> None:
    if not name or "\0" in name:
        raise ValueError("a name can't be empty or hold a NUL")
    if (excess := len(name.encode()) - _MAX_NAME_BYTES) > 0:
        raise ValueError(f"{name!r} is too long for PostgreSQL; shorten it by {excess} bytes")


def _is_shared(part: Field, header: Mapping[str, Field]) -> bool:
    """Whether a part of a line's composite reference is a column of the record itself."""

    def ends(field: Field) -> object:
        return [(path.steps, path.outside) for path in field.path.paths] or field.path

    twin = header.get(part.name)
    is_alike = twin and (twin.type, twin.edits) == (part.type, part.edits)
    return bool(twin and is_alike and ends(twin) == ends(part))


class Columns:
    """Collects one table's columns, and refuses two that would have one name."""

    def __init__(
        self,
        reserved: Iterable[str],
        keys: Mapping[str, Sequence[Field]],
        zone: tzinfo,
        own_name: str | None = None,
    ) -> None:
        """`keys` are the dimensions' business keys, and `own_name` is this dimension's name."""
        self._keys, self._own_name = keys, own_name
        self._zone = zone
        self._owners = dict.fromkeys(reserved, "a column that starfeed adds")
        self._owners |= dict.fromkeys(SYSTEM_COLUMNS, "a system column of PostgreSQL")
        self.stored_as: dict[str, tuple[str, ...]] = {}
        self._prefixed: set[str] = set()
        self.generated: list[Generated] = []
        self.references: list[Reference] = []
        self.date_keys: dict[str, str] = {}
        self.descriptions: dict[str, str] = {}

    def name_references(self, *groups: Mapping[str, ColumnSpec]) -> None:
        """Before `add`, with all the table's specs.

        A column that is named after its dimension stores the key under the key's own name,
        unless another column wants that name for another value, as with two keys called `id`.
        """
        wanted: dict[str, list[tuple[str, object]]] = {}
        for specs in groups:
            for name, spec in specs.items():
                if spec.dimension not in (None, name):
                    continue
                names = [part.name for part in self._keys[name]] if spec.dimension else [name]
                # Composite keys often share a part, such as a tenant.
                paths = spec.from_ or (names if len(names) > 1 else [name])
                for column, path in zip(names, paths, strict=False):
                    wanted.setdefault(column, []).append((name, loose(path.lstrip("./"))))
        self._prefixed = {
            name
            for column, owners in wanted.items()
            if len({path for _, path in owners}) > 1
            for name, _ in owners
        }

    def add(
        self, place: str, specs: Mapping[str, ColumnSpec], header: dict[str, Field] | None = None
    ) -> dict[str, Field]:
        """For lines, `header` are the record's own fields, which a reference may share."""
        fields: dict[str, Field] = {}
        for name, spec in specs.items():
            with at(f"{place}.{name}"):
                made = self._expand(name, spec)
                self.stored_as[name] = tuple(field.name for field in made)
                if spec.description:
                    described = [f"{name}_key", *self.stored_as[name]] if spec.dimension else [name]
                    self.descriptions = (
                        dict.fromkeys(described, spec.description) | self.descriptions
                    )
                for field in made:
                    if not (header and len(made) > 1 and _is_shared(field, header)):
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
            if spec.type is None or spec.model_fields_set - {"sql", "type", "was", "description"}:
                raise ValueError("a column with sql takes a type and nothing else")
            self._claim(name, name)
            self.generated.append(Generated(name, spec.type, spec.sql))
            return []
        if spec.dimension is not None:
            fields = self._reference(name, spec, spec.dimension)
        elif spec.from_ and len(spec.from_) > 1:
            raise ValueError("from is a list only in a reference to a composite key")
        else:
            path = from_or_name(spec.from_[0]) if spec.from_ else named(name)
            kind = spec.type or ("integer" if spec.many == "count" else "text")
            fields = [Field(name, kind, path, bool(spec.required), spec.max_length)]
            if spec.max_length and fields[0].type != "text":
                raise ValueError("max_length is for text columns; remove it")
        if spec.date_key:
            if spec.dimension or spec.type not in ("date", "timestamptz"):
                raise ValueError('date_key needs type = "date" or "timestamptz"')
            self._claim(f"{name}_key", name)
            self.date_keys[f"{name}_key"] = name
        fields = [with_reading(field, spec, self._zone) for field in fields]
        if spec.from_ is False:
            fields = [replace(field, is_read=False) for field in fields]
        if spec.default is not None:
            if len(fields) > 1 or fields[0].required:
                raise ValueError("default is for a single value that isn't required; remove it")
            fields = [replace(fields[0], default=typed(spec.default, fields[0].type, self._zone))]
        if spec.personal is not None:
            if isinstance(spec, AttributeSpec):
                raise ValueError("personal is for a fact; `erase` blanks all of a member's columns")
            fields = [replace(field, personal=f"{spec.personal}_key") for field in fields]
        if isinstance(spec, AttributeSpec):
            return [self._with_history(field, spec, len(fields)) for field in fields]
        return fields

    def _reference(self, name: str, spec: ColumnSpec, dimension: str) -> list[Field]:
        key = self._keys[dimension]
        if spec.max_length or spec.type not in (None, key[0].type):
            raise ValueError("a reference takes its type from the dimension's key; remove it here")
        is_plain = name == dimension and name not in self._prefixed
        names = [f.name if is_plain else f"{name}_{f.name}" for f in key]
        defaults = [named(each) for each in (names if len(key) > 1 else [name])]
        paths = [from_or_name(text) for text in spec.from_] if spec.from_ else defaults
        if len(paths) != len(key):
            raise ValueError(f"from needs one path for each of: {', '.join(f.name for f in key)}")
        if spec.value is not None and len(key) > 1:
            raise ValueError("value is for a single value; quote a constant in from, as \"'crm'\"")
        # A dimension's record may be partial, so there a reference is required only on request.
        is_attribute = isinstance(spec, AttributeSpec)
        required = spec.required
        if required is None:
            required = not is_attribute and spec.default is None
        follows = isinstance(spec, AttributeSpec) and self._follows(spec)
        self._claim(f"{name}_key", name)
        self.references.append(
            Reference(f"{name}_key", dimension, tuple(names), spec.required is False, follows)
        )
        return [
            read_like(part, Field(column, part.type, path, required))
            for column, part, path in zip(names, key, paths, strict=True)
        ]

    def _follows(self, spec: AttributeSpec) -> bool:
        if spec.dimension == self._own_name and spec.follow == "versions":
            raise ValueError("a dimension always refers to its own latest version; remove follow")
        return spec.scd == 2 and spec.follow != "latest" and spec.dimension != self._own_name

    def _with_history(self, field: Field, spec: AttributeSpec, parts: int) -> Field:
        if spec.scope == "version" and spec.scd != 1:
            raise ValueError('scope = "version" needs scd = 1')
        if spec.on_change == "reject" and spec.scd != 0:
            raise ValueError('on_change = "reject" needs scd = 0')
        if spec.previous and (spec.scd == 0 or parts > 1):
            raise ValueError("previous needs a single value that changes; remove it")
        if spec.follow and not (spec.dimension and spec.scd == 2):
            raise ValueError("follow is for a reference with scd = 2; remove it")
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
