"""The star's tables, indexes and views, as SQLAlchemy builds them from the model."""

from hashlib import blake2b
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.asyncpg import PGDialect_asyncpg

from starfeed.model.star import BATCH_COLUMNS, DATE_TABLE, Dimension, Fact, Star, Table
from starfeed.postgres.sql import star_table
from starfeed.star.calendar import DATE_COLUMNS

DIALECT = PGDialect_asyncpg()  # type: ignore[no-untyped-call]

_TYPES: dict[str, Any] = {
    "text": sa.Text(),
    "integer": sa.Integer(),
    "bigint": sa.BigInteger(),
    "numeric": sa.Numeric(),
    "boolean": sa.Boolean(),
    "date": sa.Date(),
    "timestamptz": sa.DateTime(timezone=True),
    "uuid": sa.Uuid(),
}


def ddl(element: sa.ClauseElement) -> str:
    return str(element.compile(dialect=DIALECT)).strip()


def view_ddl(star: Star, table: Table) -> list[str]:
    # With *, new columns go last, which is the one change that OR REPLACE allows.
    return [
        f"CREATE OR REPLACE VIEW {star_table(star, view)} AS "
        f"SELECT * FROM {star_table(star, table.table)} WHERE is_current"
        for view in table.views
    ]


def star_tables(star: Star) -> dict[str, sa.Table]:
    metadata = sa.MetaData(schema=sa.quoted_name(star.schema, True))
    tables = {DATE_TABLE: _calendar(metadata)}
    tables |= {each.table: _dimension(metadata, each) for each in star.dimensions.values()}
    tables |= {each.table: _fact(metadata, each) for each in star.facts.values()}
    for table in star.tables.values():
        made = tables[table.table]
        # A reference is looked up whenever its dimension changes: by key, then by time.
        after = [table.as_of] if table.as_of else []
        targets = dict.fromkeys(table.date_keys, tables[DATE_TABLE].c["date_key"])
        for reference in table.references:
            indexed = [reference.column, *after]
            sa.Index(_name(table.table, *indexed, "idx"), *(made.c[name] for name in indexed))
            parent = star.dimensions[reference.dimension]
            targets[reference.column] = tables[parent.table].c[parent.surrogate]
        for column, target in targets.items() if star.file.warehouse.foreign_keys else ():
            # Deferred, since a version is removed before its facts are re-pointed.
            made.append_constraint(
                sa.ForeignKeyConstraint(
                    [made.c[column]],
                    [target],
                    name=_name(table.table, column, "fkey"),
                    deferrable=True,
                    initially="DEFERRED",
                    use_alter=True,
                )
            )
    return tables


def batch_index(fact: Table) -> str:
    """For incremental readers. On a dimension, one would make each type 1 change cost more."""
    return _name(fact.table, "updated_batch_id", "idx")


def _name(*parts: str) -> str:
    """Unique for its parts, and never longer than PostgreSQL's 63 bytes."""
    digest = blake2b("\0".join(parts).encode(), digest_size=3).hexdigest()
    stem = "_".join(parts[:-1]).encode()[:48].decode(errors="ignore")
    return f"{stem}_{digest}_{parts[-1]}"


def _column(name: str, kind: str, *extras: Any, nullable: bool = True) -> sa.Column[Any]:
    counts = any(isinstance(extra, sa.Identity) for extra in extras)
    return sa.Column(
        name, _TYPES[kind], *extras, nullable=nullable, quote=True, autoincrement=counts
    )


def _body(table: Table, not_null: tuple[str, ...] = ()) -> list[sa.Column[Any]]:
    types = table.value_types | table.lookup_types
    stored = [_column(name, kind, nullable=name not in not_null) for name, kind in types.items()]
    return stored + [
        _column(each.name, each.type, sa.Computed(sa.literal_column(each.sql), persisted=True))
        for each in table.generated
    ]


def _batch_ids() -> list[sa.Column[Any]]:
    return [_column(name, "bigint", nullable=False) for name in BATCH_COLUMNS]


def _dimension(metadata: sa.MetaData, dimension: Dimension) -> sa.Table:
    name = dimension.table
    table = sa.Table(
        name,
        metadata,
        _column(dimension.surrogate, "bigint", sa.Identity(), nullable=False),
        *_body(dimension),
        _column("valid_from", "timestamptz", nullable=False),
        _column("valid_to", "timestamptz"),
        _column("is_current", "boolean", nullable=False),
        _column("is_inferred", "boolean", nullable=False),
        *_batch_ids(),
        sa.PrimaryKeyConstraint(dimension.surrogate, name=_name(name, "pkey")),
        sa.UniqueConstraint(*dimension.key, "valid_from", name=_name(name, "key"), deferrable=True),
        sa.CheckConstraint("valid_to > valid_from", name=_name(name, "span", "check")),
        sa.CheckConstraint("is_current = (valid_to IS NULL)", name=_name(name, "open", "check")),
        quote=True,
        # Room for a type 1 change to stay on its page, where it touches no index.
        postgresql_with={"fillfactor": 85},
    )
    key = [table.c[column] for column in dimension.key]
    sa.Index(_name(name, "current", "idx"), *key, unique=True, postgresql_where=table.c.is_current)
    inferred = table.c.is_inferred
    sa.Index(
        _name(name, "inferred", "idx"), table.c[dimension.surrogate], postgresql_where=inferred
    )
    return table


def _fact(metadata: sa.MetaData, fact: Fact) -> sa.Table:
    return sa.Table(
        fact.table,
        metadata,
        *_body(fact, fact.row_key),
        *_batch_ids(),
        sa.PrimaryKeyConstraint(*fact.row_key, name=_name(fact.table, "pkey")),
        sa.Index(batch_index(fact), "updated_batch_id"),
        quote=True,
    )


def _calendar(metadata: sa.MetaData) -> sa.Table:
    return sa.Table(
        DATE_TABLE,
        metadata,
        *(_column(name, kind, nullable=False) for name, (kind, _) in DATE_COLUMNS.items()),
        *_batch_ids(),
        sa.PrimaryKeyConstraint("date_key"),
    )
