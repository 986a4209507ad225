"""Compares what a tool loaded with the expected rows. Each tool is held to what it promises."""

from collections import Counter

from psycopg2.extensions import cursor as Cursor

from benchmarks.errors import InvalidRun
from benchmarks.expected import Row, Star

_VERSION_COLUMNS = ("customer_valid_from", "product_valid_from")

# A fact whose key names no version of its own member gets NULL for that version's start.
_FACTS = """(
    SELECT f.*, c.valid_from AS customer_valid_from, p.valid_from AS product_valid_from
    FROM dw.fact_order_line f
    LEFT JOIN dw.dim_customer c USING (customer_key, customer_id)
    LEFT JOIN dw.dim_product p USING (product_key, product_code)
) AS facts"""


def dimensions(cursor: Cursor, star: Star) -> None:
    """Every version, with its values and its span."""
    _compare(cursor, "customer versions", "dw.dim_customer", star.dim_customer)
    _compare(cursor, "product versions", "dw.dim_product", star.dim_product)


def facts_as_of(cursor: Cursor, star: Star) -> None:
    """Every order line, keyed to the versions in force on the order's date."""
    _compare(cursor, "order lines", _FACTS, star.fact_order_line)


def facts_of_any_version(cursor: Cursor, star: Star) -> None:
    """Every order line, keyed to some version of the right members."""
    rows = [
        {column: value for column, value in row.items() if column not in _VERSION_COLUMNS}
        for row in star.fact_order_line
    ]
    keyed = " AND ".join(f"{column} IS NOT NULL" for column in _VERSION_COLUMNS)
    _compare(cursor, "order lines", f"{_FACTS} WHERE {keyed}", rows)


def _compare(cursor: Cursor, what: str, source: str, rows: list[Row]) -> None:
    cursor.execute(f"SELECT {', '.join(rows[0])} FROM {source}")
    loaded = Counter(cursor)
    expected = Counter(tuple(row.values()) for row in rows)
    if loaded != expected:
        missing, extra = expected - loaded, loaded - expected
        raise InvalidRun(
            f"of {len(rows)} {what}, {missing.total()} are missing and {extra.total()} unexpected\n"
            f"  first missing:    {next(iter(missing), None)}\n"
            f"  first unexpected: {next(iter(extra), None)}"
        )
