"""Compares what a tool loaded with the expected rows. Each tool is held to what it promises.

Tables are named without their schema: the cursor's search path says where to look.
"""

from collections import Counter
from collections.abc import Sequence

from psycopg2.extensions import cursor as Cursor

from benchmarks.errors import InvalidRun
from benchmarks.expected import Row, Star

CUSTOMER_TYPE_2 = ("marital_status", "city", "country")
SPAN = ("valid_from", "valid_to")
_VERSION_COLUMNS = ("customer_valid_from", "product_valid_from")

# A fact whose key names no version of its own member gets NULL for that version's start.
_FACTS = """(
    SELECT f.*, c.valid_from AS customer_valid_from, p.valid_from AS product_valid_from
    FROM fact_order_line f
    LEFT JOIN dim_customer c USING (customer_key, customer_id)
    LEFT JOIN dim_product p USING (product_key, product_code)
) AS facts"""


def dimensions(cursor: Cursor, star: Star) -> None:
    """Every version, with its values and its span."""
    _compare(cursor, "customer versions", "dim_customer", star.dim_customer)
    _compare(cursor, "product versions", "dim_product", star.dim_product)


def dimensions_of_any_span(cursor: Cursor, star: Star) -> None:
    """Every version with its values, for records that carry no time."""
    _compare(cursor, "customer versions", "dim_customer", _without(star.dim_customer, SPAN))
    _compare(cursor, "product versions", "dim_product", _without(star.dim_product, SPAN))


def type_2_columns(cursor: Cursor, star: Star) -> None:
    """Every version with its span, for tools that have no type 1."""
    customers = _without(star.dim_customer, ("first_name", "surname", "gender", "signup_date"))
    _compare(cursor, "customer versions", "dim_customer", customers)
    _compare(cursor, "product versions", "dim_product", _without(star.dim_product, ("name",)))


def current_customers(cursor: Cursor, star: Star) -> None:
    """Each customer's latest type 2 values, which don't depend on where batches ended."""
    rows = [
        {column: row[column] for column in ("customer_id", *CUSTOMER_TYPE_2)}
        for row in star.dim_customer
        if row["valid_to"] is None
    ]
    _compare(cursor, "current customers", "dim_customer WHERE valid_to IS NULL", rows)


def facts_as_of(cursor: Cursor, star: Star) -> None:
    """Every order line, keyed to the versions in force on the order's date."""
    _compare(cursor, "order lines", _FACTS, star.fact_order_line)


def facts_of_any_version(cursor: Cursor, star: Star) -> None:
    """Every order line, keyed to some version of the right members."""
    keyed = " AND ".join(f"{column} IS NOT NULL" for column in _VERSION_COLUMNS)
    rows = _without(star.fact_order_line, _VERSION_COLUMNS)
    _compare(cursor, "order lines", f"{_FACTS} WHERE {keyed}", rows)


def facts_without_keys(cursor: Cursor, star: Star) -> None:
    """Every order line, as the order gave it."""
    rows = _without(star.fact_order_line, (*_VERSION_COLUMNS, "date_key", "amount"))
    _compare(cursor, "order lines", "fact_order_line", rows)


def count(cursor: Cursor, source: str, wanted: int) -> None:
    cursor.execute(f"SELECT count(*) FROM {source}")
    if (found := cursor.fetchone()[0]) != wanted:
        raise InvalidRun(f"{source} has {found} rows, not {wanted}")


def _without(rows: list[Row], columns: Sequence[str]) -> list[Row]:
    return [{name: value for name, value in row.items() if name not in columns} for row in rows]


def _compare(cursor: Cursor, what: str, source: str, rows: list[Row]) -> None:
    cursor.execute(f"SELECT {', '.join(rows[0]) if rows else 'true'} FROM {source}")
    loaded = Counter(cursor)
    expected = Counter(tuple(row.values()) for row in rows)
    if loaded != expected:
        missing, extra = expected - loaded, loaded - expected
        raise InvalidRun(
            f"of {len(rows)} {what}, {missing.total()} are missing and {extra.total()} unexpected\n"
            f"  first missing:    {next(iter(missing), None)}\n"
            f"  first unexpected: {next(iter(extra), None)}"
        )
