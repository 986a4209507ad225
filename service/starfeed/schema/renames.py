"""`was`: gives the stored star its new names, before it is compared with the new model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import sqlalchemy as sa

from starfeed.errors import ConfigError
from starfeed.model.column_spec import ColumnSpec
from starfeed.model.field import Field
from starfeed.model.file import DimensionSpec, FactSpec, TableSpec
from starfeed.model.star import Dimension, Star, Table
from starfeed.postgres.sql import quote, star_table
from starfeed.schema import logged, readers
from starfeed.schema.tables import star_tables

T = TypeVar("T", bound=Table)


class Names(dict[str, str]):
    """From an old name to the new one, which for most is the same."""

    def __missing__(self, name: str) -> str:
        return name


@dataclass
class Renaming:
    star: Star  # the stored one, under its new names
    statements: list[str] = field(default_factory=list)
    # Until the statements have run, the database knows each (table, column) by these names.
    stored: dict[tuple[str, str | None], str] = field(default_factory=dict)

    def stored_name(self, table: str, column: str | None = None) -> str:
        return self.stored.get((table, column), column or table)


def columns_of(spec: DimensionSpec | FactSpec) -> dict[str, ColumnSpec]:
    lines = spec.lines if isinstance(spec, FactSpec) else None
    return {**spec.columns, **(lines.columns if lines else {})}


def moves(
    place: str, old: Mapping[str, TableSpec | ColumnSpec], new: Mapping[str, TableSpec | ColumnSpec]
) -> Names:
    """A `was` that has been carried out may stay in the model, even if its name is used again."""
    names = Names()
    for name, spec in new.items():
        if spec.was is None or spec.was == name or spec.was not in old:
            continue
        if name in old and old[name].was == spec.was:
            continue
        if name in old or spec.was in names:
            taken = f"{name!r} exists already" if name in old else "another has the same `was`"
            raise ConfigError(
                f"{place}.{name}: it can't take the place of {spec.was!r}, since {taken}; "
                "nothing was changed, so rename one at a time"
            )
        names[spec.was] = name
    return names


def rename(old: Star, new: Star, is_format_1: bool) -> Renaming:
    parents = moves("dimensions", old.file.dimensions, new.file.dimensions)
    facts = moves("facts", old.file.facts, new.file.facts)
    star = replace(old, dimensions={}, facts={})
    for name, dimension in old.dimensions.items():
        star.dimensions[parents[name]] = _renamed(dimension, parents[name], parents, star, new)
    for name, fact in old.facts.items():
        star.facts[facts[name]] = _renamed(fact, facts[name], parents, star, new)
    renaming = Renaming(star)
    built = star_tables(old), star_tables(star)
    for before, after in zip(old.tables.values(), star.tables.values(), strict=True):
        columns = dict(zip(_stored_columns(before), _stored_columns(after), strict=True))
        if len(set(columns.values())) < len(columns):
            raise ConfigError(
                f"`was` would give two columns of {after.table} one name; choose another"
            )
        columns = Names({was: name for was, name in columns.items() if was != name})
        renaming.stored |= {(after.table, name): was for was, name in columns.items()}
        names = zip((after.table, *after.views), (before.table, *before.views), strict=True)
        renaming.stored |= {(name, None): was for name, was in names}
        renaming.statements += _statements(star, before, after, columns)
        if not is_format_1 and (before.table, before.primary_key) != (
            after.table,
            after.primary_key,
        ):
            renaming.statements.append(readers.rename_removed(star, before, after))
        renaming.statements += _parts(star, built[0][before.table], built[1][after.table], columns)
    return renaming


def _renamed(table: T, name: str, parents: Names, star: Star, new: Star) -> T:
    """`star` has its parents under their new names already, and the file that it was made from."""
    section = "facts" if table.as_of else "dimensions"
    wanted: Table | None = getattr(new, section).get(name)
    columns = Names()
    if wanted:
        old_spec, new_spec = (
            getattr(star.file, section)[table.name],
            getattr(new.file, section)[name],
        )
        columns = moves(f"{section}.{name}.columns", columns_of(old_spec), columns_of(new_spec))
    keys = Names({f"{was}_key": f"{now}_key" for was, now in columns.items()})
    plain = {*table.all_fields, *(each.name for each in table.generated)}
    stored = Names({was: now for was, now in columns.items() if was in plain})
    references = []
    for reference in table.references:
        reference = replace(reference, dimension=parents[reference.dimension])
        column, parent = keys[reference.column], star.dimensions.get(reference.dimension)
        # A reference's columns are named after it, and after the key that it points at.
        key = parent.key if parent else tuple(stored[part] for part in table.key)
        for twin in wanted.references if wanted else ():
            if (twin.column, twin.dimension) == (column, reference.dimension) and (
                key == new.dimensions[twin.dimension].key
            ):
                stored.update(zip(reference.fields, twin.fields, strict=True))
        references.append(replace(reference, column=column))

    def fields(old: Mapping[str, Field]) -> dict[str, Field]:
        return {
            stored[was]: replace(f, name=stored[was], personal=f.personal and keys[f.personal])
            for was, f in old.items()
        }

    return replace(
        table,
        name=name,
        table=table.table.removesuffix(table.name) + name,
        key=tuple(stored[part] for part in table.key),
        fields=fields(table.fields),
        line_fields=fields(table.line_fields),
        line_key=tuple(stored[part] for part in table.line_key),
        as_of=table.as_of and stored[table.as_of],
        generated=tuple(replace(each, name=stored[each.name]) for each in table.generated),
        references=tuple(
            replace(each, fields=tuple(stored[part] for part in each.fields)) for each in references
        ),
        date_keys={
            column if column == "date_key" and day == table.as_of else keys[column]: stored[day]
            for column, day in table.date_keys.items()
        },
    )


def _stored_columns(table: Table) -> list[str]:
    surrogate = [table.surrogate] if isinstance(table, Dimension) else []
    generated = [each.name for each in table.generated]
    return [*surrogate, *table.value_types, *table.lookup_types, *generated]


def _statements(star: Star, old: Table, new: Table, columns: Names) -> Iterator[str]:
    kinds = ["TABLE", *["VIEW"] * len(new.views)]
    for kind, was, name in zip(
        kinds, (old.table, *old.views), (new.table, *new.views), strict=True
    ):
        if was != name:
            yield f"ALTER {kind} {star_table(star, was)} RENAME TO {quote(name)}"
        for column, now in columns.items():
            yield f"ALTER {kind} {star_table(star, name)} RENAME {quote(column)} TO {quote(now)}"
    if old.table != new.table:
        yield from logged.rename_table(star, old.table, new.table)
    if values := {n: columns[n] for n in old.all_fields if n in columns and n not in old.key}:
        yield from logged.rename_columns(star, new.table, values)
    for column in (each.column for each in old.personal if each.column in columns):
        yield logged.rename_reference(star, new.table, column, columns[column])


def _parts(star: Star, old: sa.Table, new: sa.Table, columns: Names) -> Iterator[str]:
    """Indexes and foreign keys are found by their names, which follow their columns' names."""

    def by_role(table: sa.Table, names: Names) -> dict[object, Any]:
        parts: list[Any] = [*table.indexes, *table.constraints]
        return {(type(p), *(names[c.name] for c in p.columns)): p for p in parts if len(p.columns)}

    wanted = by_role(new, Names())
    for role, part in sorted(by_role(old, columns).items(), key=lambda each: each[1].name):
        if (name := wanted[role].name) == part.name:
            continue
        if isinstance(part, sa.ForeignKeyConstraint):
            table = star_table(star, new.name)
            yield f"ALTER TABLE {table} RENAME CONSTRAINT {quote(str(part.name))} TO {quote(name)}"
        else:
            yield f"ALTER INDEX IF EXISTS {star_table(star, part.name)} RENAME TO {quote(name)}"
