"""What it takes to bring the star's tables from one model to another."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import sqlalchemy as sa
from sqlalchemy.schema import AddConstraint, CreateColumn, CreateIndex, CreateTable

from starfeed.model.star import DATE_TABLE, Dimension, Fact, Star, Table
from starfeed.postgres.sql import quote, star_table
from starfeed.schema import logged, readers
from starfeed.schema.retyping import WIDENINGS, Retyping
from starfeed.schema.tables import batch_index, ddl, star_tables, view_ddl

_Why = Mapping[tuple[str, str], str]  # a table's column can't change its type


@dataclass
class Evolution:
    kept: set[str]  # tables that keep their rows
    statements: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)  # each needs --allow-destructive
    created: list[str] = field(default_factory=list)  # names that must be free
    # Tables and views, and (table, column), that are made or made again. They have no comments.
    made: set[str] = field(default_factory=set)
    added: set[tuple[str, str]] = field(default_factory=set)
    replaced_views: list[str] = field(default_factory=list)  # their grants must be put back
    # Generated columns that are dropped and added again, by table. Their indexes must be put back.
    remade: list[tuple[str, str]] = field(default_factory=list)
    # Those of the statements that wait until the rows have their new keys.
    foreign_keys: set[str] = field(default_factory=set)
    rebuilt: list[Table] = field(default_factory=list)  # folded again from the change log
    repointed: list[Table] = field(default_factory=list)  # keys into others recomputed
    converted: list[Retyping] = field(default_factory=list)  # in the log, before the rebuild
    personal: list[Table] = field(default_factory=list)  # facts that have new personal columns
    stale_queues: list[str] = field(default_factory=list)  # which call for `reprocess`


def evolve(
    old: Star | None, new: Star, obstacles: Mapping[Retyping, str | None], is_format_1: bool
) -> Evolution:
    """`obstacles` has each change of type, and why it can't be carried out, if it can't."""
    before = old.tables if old else {}
    why = {(each.table.table, each.name): text for each, text in obstacles.items() if text}
    kept = {
        name
        for name, table in new.tables.items()
        if name in before and before[name].row_key == table.row_key
        if all((name, part) not in why for part in table.row_key)
    }
    evolution = Evolution(kept)
    evolution.converted = [r for r, text in obstacles.items() if not text and r.table.table in kept]
    add = evolution.statements.append
    tables = star_tables(new)
    old_extras = _extras(old, star_tables(old), kept, is_format_1) if old else {}
    new_extras = _extras(new, tables, kept)
    evolution.statements += [drop for key, (_, drop) in old_extras.items() if key not in new_extras]
    if old is None:
        evolution.created.append(DATE_TABLE)
        add(ddl(CreateTable(tables[DATE_TABLE])))
    if old is None or is_format_1:
        evolution.created += readers.NAMES
        evolution.statements += readers.create_tables(new)
    if old is None or is_format_1 or old.queues.keys() != new.queues.keys():
        evolution.statements += readers.list_queues(new)
    for table in reversed(before.values()):
        if table.table not in kept:
            _drop(evolution, new, table, why)
    for name, table in new.tables.items():
        if old and name in kept:
            _alter(evolution, old, new, table, tables[name], why)
            _follow_personal(evolution, new, before[name], table)
            if _has_new_parent(evolution, new, table) and table not in evolution.rebuilt:
                evolution.rebuilt.append(table)
            if _key_sources(old, before[name], kept) != _key_sources(new, table, set(new.tables)):
                evolution.repointed.append(table)
            continue
        names = [name, *table.views]
        evolution.made.update(names)
        evolution.created += [] if name in before else names
        add(ddl(CreateTable(tables[name])))
        evolution.statements += view_ddl(new, table)
    evolution.statements += [make for key, (make, _) in new_extras.items() if key not in old_extras]
    evolution.foreign_keys = {
        ddl(AddConstraint(key)) for each in tables.values() for key in each.foreign_key_constraints
    }
    return evolution


def _follow_personal(evolution: Evolution, star: Star, old: Table, new: Table) -> None:
    parents = {name for name, each in star.dimensions.items() if each.table in evolution.kept}
    standing = [each for each in old.personal if each.dimension in parents]
    wanted = {(each.column, each.dimension): names for each, names in new.personal.items()}
    had = {(each.column, each.dimension): old.personal[each] for each in standing}
    for each in old.personal:
        if (each.column, each.dimension) not in wanted.keys() & had.keys():
            evolution.statements.append(logged.forget_pointers(star, new.table, each.column))
    if any(not names <= had.get(reference, set()) for reference, names in wanted.items()):
        evolution.personal.append(new)


def _has_new_parent(evolution: Evolution, star: Star, table: Table) -> bool:
    """Whether it follows a dimension whose versions will change."""
    parents = [star.dimensions[each.dimension] for each in table.references if each.follows]
    return any(each in evolution.rebuilt or each.table not in evolution.kept for each in parents)


def _extras(
    star: Star, tables: dict[str, sa.Table], kept: set[str], is_format_1: bool = False
) -> dict[object, tuple[str, str]]:
    """Indexes and foreign keys, as (create, drop). Equal keys mean that one can stay."""
    extras: dict[object, tuple[str, str]] = {}
    for name, model in star.tables.items():
        table = tables[name]
        types = model.value_types
        for index in sorted(table.indexes, key=lambda each: str(each.name)):
            if is_format_1 and index.name == batch_index(model):
                continue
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


def _drop(evolution: Evolution, star: Star, table: Table, why: _Why) -> None:
    again = " and make it again, empty, under its new key" if table.table in star.tables else ""
    evolution.losses.append(f"drop {table.table}{again}{_since(why, table, *table.row_key)}")
    evolution.statements += [f"DROP VIEW IF EXISTS {star_table(star, v)}" for v in table.views]
    evolution.statements.append(f"DROP TABLE {star_table(star, table.table)}")
    evolution.statements += logged.forget_table(star, table.table, with_erased=not again)
    evolution.statements.append(readers.forget_removed(star, table))


def _since(why: _Why, table: Table, *names: str) -> str:
    return "".join(f" ({why[table.table, name]})" for name in names if (table.table, name) in why)


def _alter(
    evolution: Evolution, old_star: Star, star: Star, new: Table, table: sa.Table, why: _Why
) -> None:
    old = old_star.tables[new.table]
    old_types, new_types = old.value_types | old.lookup_types, new.value_types | new.lookup_types
    old_fields, new_fields = old.all_fields, new.all_fields
    shows = new.shown if isinstance(new, Dimension) else {}  # `previous_` and `current_` columns
    field_of = {name: shows[name].name if name in shows else name for name in new_types}
    converted = {each.name: each for each in evolution.converted if each.table is new}
    dropped = [
        name
        for name, kind in old_types.items()
        if name not in new_types
        or (name in old_fields) != (name in new_fields)
        or not (
            kind == new_types[name]
            or (kind, new_types[name]) in WIDENINGS
            or field_of[name] in converted
        )
    ]
    changed = [n for n, kind in old_types.items() if n not in dropped and kind != new_types[n]]
    added = [name for name in new_types if name not in old_types or name in dropped]
    # PostgreSQL won't retype a column under a generated one, and these lose nothing when remade.
    retyped = [quote(name)[1:-1].lower() for name in {*changed, *(set(dropped) & set(added))}]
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

    evolution.losses += [
        f"drop the values of {new.table}.{name}{_since(why, new, name)}" for name in lost
    ]
    add, alter = evolution.statements.append, f"ALTER TABLE {star_table(star, new.table)}"
    for view in new.views if dropped or changed else ():
        evolution.replaced_views.append(view)
        evolution.made.add(view)
        add(f"DROP VIEW IF EXISTS {star_table(star, view)}")
    for name in dropped:
        add(f"{alter} DROP COLUMN {quote(name)}")
    for name in changed:
        using = ""
        if retyping := converted.get(field_of[name]):  # But for a key, the rebuild fills it.
            cast = f"{quote(name)}::text::{new_types[name]}"
            using = f" USING {cast if retyping.is_key else 'NULL'}"
        add(f"{alter} ALTER COLUMN {quote(name)} TYPE {new_types[name]}{using}")
    for name in added:
        evolution.added.add((new.table, name))
        add(f"{alter} ADD COLUMN {ddl(CreateColumn(table.c[name]))}")
    if dropped or changed or added:
        evolution.statements += view_ddl(star, new)
    if lost:
        evolution.statements += logged.forget_columns(star, new.table, lost)
    if converted or _shape(old, old) != _shape(new, old) or (lost and isinstance(new, Dimension)):
        evolution.rebuilt.append(new)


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
