"""What it takes to bring the star's tables from one model to another."""

from dataclasses import dataclass, field

import sqlalchemy as sa
from sqlalchemy.schema import AddConstraint, CreateColumn, CreateIndex, CreateTable

from starfeed.model.star import Dimension, Fact, Star, Table
from starfeed.postgres.sql import etl_table, literal, quote, star_table
from starfeed.schema.tables import ddl, star_tables, view_ddl
from starfeed.star.calendar import DATE_TABLE

_VALUE_TABLES = ("change", "incomplete_fact")  # of etl, with the values that records gave
_WIDENINGS = {("integer", "bigint"), ("integer", "numeric"), ("bigint", "numeric")}


@dataclass
class Evolution:
    kept: set[str]  # tables that keep their rows
    statements: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)  # each needs --allow-destructive
    created: list[str] = field(default_factory=list)  # names that must be free
    replaced_views: list[str] = field(default_factory=list)  # their grants must be put back
    # Generated columns that are dropped and added again, by table. Their indexes must be put back.
    remade: list[tuple[str, str]] = field(default_factory=list)
    # Those of the statements that wait until the rows have their new keys.
    foreign_keys: set[str] = field(default_factory=set)
    rebuilt: list[Table] = field(default_factory=list)  # folded again from the change log
    repointed: list[Table] = field(default_factory=list)  # keys into others recomputed


def evolve(old: Star | None, new: Star) -> Evolution:
    before = old.tables if old else {}
    kept = {n for n, t in new.tables.items() if n in before and _same_grain(before[n], t)}
    evolution = Evolution(kept)
    add = evolution.statements.append
    tables = star_tables(new)
    old_extras = _extras(old, star_tables(old), kept) if old else {}
    new_extras = _extras(new, tables, kept)
    evolution.statements += [drop for key, (_, drop) in old_extras.items() if key not in new_extras]
    if old is None:
        evolution.created.append(DATE_TABLE)
        add(ddl(CreateTable(tables[DATE_TABLE])))
    for table in reversed(before.values()):
        if table.table not in kept:
            _drop(evolution, new, table)
    for name, table in new.tables.items():
        if old and name in kept:
            _alter(evolution, old, new, table, tables[name])
            if _has_new_parent(evolution, new, table) and table not in evolution.rebuilt:
                evolution.rebuilt.append(table)
            if _key_sources(old, before[name], kept) != _key_sources(new, table, set(new.tables)):
                evolution.repointed.append(table)
            continue
        names = [name, *table.views]
        evolution.created += [] if name in before else names
        add(ddl(CreateTable(tables[name])))
        evolution.statements += view_ddl(new, table)
    evolution.statements += [make for key, (make, _) in new_extras.items() if key not in old_extras]
    evolution.foreign_keys = {
        ddl(AddConstraint(key)) for each in tables.values() for key in each.foreign_key_constraints
    }
    return evolution


def _same_grain(old: Table, new: Table) -> bool:
    return old.row_key == new.row_key and all(
        _keeps(old.value_types[n], new.value_types[n]) for n in new.row_key if n in new.value_types
    )


def _has_new_parent(evolution: Evolution, star: Star, table: Table) -> bool:
    """Whether it follows a dimension whose versions will change."""
    parents = [star.dimensions[each.dimension] for each in table.references if each.follows]
    return any(each in evolution.rebuilt or each.table not in evolution.kept for each in parents)


def _keeps(old_type: str, new_type: str | None) -> bool:
    return old_type == new_type or (old_type, new_type) in _WIDENINGS


def _extras(
    star: Star, tables: dict[str, sa.Table], kept: set[str]
) -> dict[object, tuple[str, str]]:
    """Indexes and foreign keys, as (create, drop). Equal keys mean that one can stay."""
    extras: dict[object, tuple[str, str]] = {}
    for name, model in star.tables.items():
        table = tables[name]
        types = model.value_types
        for index in sorted(table.indexes, key=lambda each: str(each.name)):
            make = ddl(CreateIndex(index))
            drop = f"DROP INDEX IF EXISTS {star_table(star, str(index.name))}"
            as_of = model.as_of and types[model.as_of]
            extras[make, as_of, name in kept or id(star)] = make, drop
        for key in sorted(table.foreign_key_constraints, key=lambda each: str(each.name)):
            make = ddl(AddConstraint(key))
            drop = (
                f"ALTER TABLE {star_table(star, name)} "
                f"DROP CONSTRAINT IF EXISTS {quote(str(key.name))}"
            )
            stays = {name, key.referred_table.name} <= kept | {DATE_TABLE}
            extras[make, stays or id(star)] = make, drop
    return extras


def _key_sources(star: Star, table: Table, standing: set[str]) -> object:
    """All that a table's keys into dimensions and days depend on."""
    types = table.value_types
    return (
        star.file.warehouse.timezone,
        {(column, name, types[name]) for column, name in table.date_keys.items()},
        {
            (each, star.dimensions[each.dimension].table in standing, *map(types.get, each.fields))
            for each in table.references
        },
    )


def _drop(evolution: Evolution, star: Star, table: Table) -> None:
    again = " and make it again, empty, under its new key" if table.table in star.tables else ""
    evolution.losses.append(f"drop {table.table}{again}")
    evolution.statements += [f"DROP VIEW IF EXISTS {star_table(star, v)}" for v in table.views]
    evolution.statements.append(f"DROP TABLE {star_table(star, table.table)}")
    evolution.statements += [
        f"DELETE FROM {etl_table(star, name)} WHERE table_name = {literal(table.table)}"
        for name in (*_VALUE_TABLES, *([] if again else ["erased"]))
    ]


def _alter(evolution: Evolution, old_star: Star, star: Star, new: Table, table: sa.Table) -> None:
    old = old_star.tables[new.table]
    old_types, new_types = old.value_types | old.lookup_types, new.value_types | new.lookup_types
    old_fields, new_fields = old.all_fields, new.all_fields
    dropped = [
        name
        for name, kind in old_types.items()
        if not _keeps(kind, new_types.get(name)) or (name in old_fields) != (name in new_fields)
    ]
    widened = [n for n, kind in old_types.items() if n not in dropped and kind != new_types[n]]
    added = [name for name in new_types if name not in old_types or name in dropped]
    # PostgreSQL won't retype a column under a generated one, and these lose nothing when remade.
    retyped = [quote(name)[1:-1].lower() for name in {*widened, *(set(dropped) & set(added))}]
    stay = {
        each
        for each in set(old.generated) & set(new.generated)
        if not any(name in each.sql.lower() for name in retyped)
    }
    again = {each.name for each in new.generated if each not in stay}
    evolution.remade += [(new.table, each.name) for each in old.generated if each.name in again]
    lost = [name for name in dropped if name in old_fields]
    dropped = [each.name for each in old.generated if each not in stay] + dropped
    added += [each.name for each in new.generated if each not in stay]

    evolution.losses += [f"drop the values of {new.table}.{name}" for name in lost]
    add, alter = evolution.statements.append, f"ALTER TABLE {star_table(star, new.table)}"
    for view in new.views if dropped or widened else ():
        evolution.replaced_views.append(view)
        add(f"DROP VIEW IF EXISTS {star_table(star, view)}")
    for name in dropped:
        add(f"{alter} DROP COLUMN {quote(name)}")
    for name in widened:
        add(f"{alter} ALTER COLUMN {quote(name)} TYPE {new_types[name]}")
    for name in added:
        add(f"{alter} ADD COLUMN {ddl(CreateColumn(table.c[name]))}")
    if dropped or widened or added:
        evolution.statements += view_ddl(star, new)
    if lost:
        evolution.statements += [_forget(star, each, new, lost) for each in _VALUE_TABLES]
    if _shape(old, old) != _shape(new, old) or (lost and isinstance(new, Dimension)):
        evolution.rebuilt.append(new)


def _forget(star: Star, control_table: str, table: Table, names: list[str]) -> str:
    """Takes these columns' values out of the log, or out of the facts that are put aside."""
    gone = f"ARRAY[{', '.join(map(literal, names))}]"
    return f"""UPDATE {etl_table(star, control_table)} SET "values" = "values" - {gone},
    lines = coalesce((
        SELECT jsonb_agg(line - {gone} ORDER BY number)
        FROM jsonb_array_elements(lines) WITH ORDINALITY AS old(line, number)), lines)
WHERE table_name = {literal(table.table)}"""


def _shape(table: Table, old: Table) -> object:
    """All that the fold depends on. A new column is all NULL, unless the model gives it a value."""
    if isinstance(table, Fact):
        return table.defaults, table.demanded if table.is_partial else None
    assert isinstance(table, Dimension)
    histories = {
        (f.name, f.scd, f.per_version, f.previous, f.current, f.inferred)
        for f in table.attributes
        if f.name in old.fields or f.inferred is not None
    }
    followed = {(each.dimension, each.fields) for each in table.followed}
    return table.defaults, table.first_valid_from, histories, followed
