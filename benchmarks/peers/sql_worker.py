"""starfeed's own tables, loaded by plain SQL at its fastest.

A batch is copied to unlogged staging. A dimension's is added to a log, from which window functions
derive the versions of the members that it touches. Order lines are joined to the versions as of
their date. It leaves out late changes, repeats, revised orders, rejects and the calendar.
"""

from typing import NamedTuple

from benchmarks.peers.staging import StagingWarehouse


class Dimension(NamedTuple):
    name: str
    key: str
    type_0: tuple[str, ...]
    type_1: tuple[str, ...]
    type_2: tuple[str, ...]


_DIMENSIONS = (
    Dimension("product", "product_code", (), ("name",), ("category", "list_price")),
    Dimension(
        "customer",
        "customer_id",
        ("signup_date",),
        ("first_name", "surname", "gender"),
        ("marital_status", "city", "country"),
    ),
)


def _create_log(dimension: Dimension) -> str:
    name, key = dimension.name, dimension.key
    return f"""
        CREATE TABLE IF NOT EXISTS staging.{name}_log (LIKE staging.{name});
        CREATE INDEX IF NOT EXISTS {name}_log_key ON staging.{name}_log ({key}, updated_at);"""


def _versions(dimension: Dimension) -> str:
    name, key, type_0, type_1, type_2 = dimension
    shown = [
        *(f"first_value({column}) OVER member AS {column}" for column in type_0),
        *(f"last_value({column}) OVER member AS {column}" for column in type_1),
        *type_2,
    ]
    tracked, columns = ", ".join(type_2), ", ".join((key, *type_0, *type_1, *type_2))
    before = ", ".join(f"lag({column}) OVER member" for column in type_2)

    def changeable(row: str) -> str:
        return ", ".join(f"{row}{column}" for column in (*type_1, "valid_to"))

    return f"""
        WITH touched AS (
            SELECT * FROM staging.{name}_log WHERE {key} IN (SELECT {key} FROM staging.{name})
            UNION ALL TABLE staging.{name}),
        logged AS (INSERT INTO staging.{name}_log TABLE staging.{name}),
        marked AS (
            SELECT {key}, {", ".join(shown)}, updated_at AS valid_from,
                ({tracked}) IS DISTINCT FROM ({before}) AS opens
            FROM touched WINDOW member AS (PARTITION BY {key} ORDER BY updated_at
                ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)),
        wanted AS (
            SELECT *, lead(valid_from) OVER (PARTITION BY {key} ORDER BY valid_from) AS valid_to
            FROM marked WHERE opens),
        matched AS (
            SELECT wanted.*, old.{name}_key,
                ({changeable("old.")}) IS DISTINCT FROM ({changeable("wanted.")}) AS differs
            FROM wanted LEFT JOIN dw.dim_{name} AS old USING ({key}, valid_from)),
        updated AS (
            UPDATE dw.dim_{name} AS old SET ({changeable("")}, is_current, updated_batch_id)
                = ({changeable("new.")}, new.valid_to IS NULL, %(batch)s)
            FROM matched AS new WHERE differs AND new.{name}_key = old.{name}_key RETURNING 1)
        INSERT INTO dw.dim_{name} ({columns}, valid_from, valid_to, is_current, is_inferred,
            inserted_batch_id, updated_batch_id)
        SELECT {columns}, valid_from, valid_to, valid_to IS NULL, false, %(batch)s, %(batch)s
        -- The count makes the old version close before the new one becomes current.
        FROM matched WHERE {name}_key IS NULL AND (SELECT count(*) FROM updated) >= 0"""


def _as_of(dimension: Dimension) -> str:
    name, key = dimension.name, dimension.key
    return f"""
        LEFT JOIN dw.dim_{name} AS {name} ON {name}.{key} = line.{key}
            AND order_date >= {name}.valid_from
            AND order_date < coalesce({name}.valid_to, 'infinity')"""


_STATEMENTS = {dimension.name: _versions(dimension) for dimension in _DIMENSIONS}
_STATEMENTS["order"] = f"""
    INSERT INTO dw.fact_order_line (order_id, line_number, order_date, status, customer_id,
        product_code, quantity, unit_price, customer_key, product_key, date_key,
        inserted_batch_id, updated_batch_id)
    SELECT order_id, line_number, order_date, status, line.customer_id, line.product_code, quantity,
        unit_price, coalesce(customer_key, 0), coalesce(product_key, 0),
        to_char(order_date, 'YYYYMMDD')::int, %(batch)s, %(batch)s
    FROM staging.order AS line {"".join(map(_as_of, _DIMENSIONS))}"""


class Warehouse(StagingWarehouse):
    def __init__(self) -> None:
        super().__init__()
        self.cursor.execute("SET work_mem = '256MB'; SET jit = off")
        self.cursor.execute("".join(map(_create_log, _DIMENSIONS)))
        self.batches = 0

    def store(self, queue: str, text: str) -> None:
        self.batches += 1
        self.stage(queue, text)
        self.cursor.execute(_STATEMENTS[queue], {"batch": self.batches})


if __name__ == "__main__":
    Warehouse().run()
