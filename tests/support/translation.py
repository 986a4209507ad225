"""Between the reference and the built-in model: events as XML, and tables as a Snapshot."""

from collections import Counter

from tests.support.harness import customer, hours, order, product, xml
from tests.support.reference import Change, Line, Snapshot, Version

MODEL = {
    "customer": {
        "signup_date": 0,
        "first_name": 1,
        "surname": 1,
        "gender": 1,
        "marital_status": 2,
        "city": 2,
        "country": 2,
    },
    "product": {"name": 1, "category": 2, "list_price": 2},
}
KEYS = {"customer": "customer_id", "product": "product_code"}


def message(event):
    """The (queue, body) that a producer would publish."""
    time = {"updatedat": event.time.isoformat()} if event.time else {}
    time |= {"deleted": "true"} if event.deleted else {}
    if isinstance(event, Change):
        build = {"customer": customer, "product": product}[event.dimension]
        return build(event.member, **event.values, **time)
    if event.deleted:
        return "order", xml("order", id=event.order, **time)
    return order(event.order, hours(event.as_of), event.customer, event.items, **time)


def snapshot_of(rows, facts):
    """From {dimension: its rows} and the fact rows, leaving out what may differ between loads:
    surrogate keys, batch ids, and inferred members that nothing points at.
    """
    versions, links = {}, {}
    for dimension, columns in MODEL.items():
        surrogate = f"{dimension}_key"
        pointed_at = {fact[surrogate] for fact in facts}
        sizes = Counter(row[KEYS[dimension]] for row in rows[dimension])
        for row in sorted(rows[dimension], key=lambda row: row["valid_from"]):
            member = row[KEYS[dimension]]
            if row["is_inferred"] and sizes[member] == 1 and row[surrogate] not in pointed_at:
                continue
            links[dimension, row[surrogate]] = member, row["valid_from"]
            values = {column: row[column] for column in columns}
            version = Version(row["valid_from"], row["valid_to"], values, row["is_inferred"])
            versions.setdefault((dimension, member), []).append(version)
    lines = {}
    for fact in facts:
        linked = {name: links[name, fact[f"{name}_key"]] for name in MODEL}
        assert all(linked[name][0] == fact[KEYS[name]] for name in MODEL)
        line = Line(fact["order_date"], fact["quantity"], fact["unit_price"], linked)
        lines[fact["order_id"], fact["line_number"]] = line
    assert len(lines) == len(facts)
    return Snapshot(versions, lines)


async def snapshot(connection):
    """The stored tables at one moment, even while a worker writes."""
    async with connection.transaction(isolation="repeatable_read", readonly=True):
        rows = {name: await connection.fetch(f"SELECT * FROM dw.dim_{name}") for name in MODEL}
        facts = await connection.fetch("SELECT * FROM dw.fact_order_line")
    for table in rows.values():
        assert all(row["is_current"] == (row["valid_to"] is None) for row in table)
    return snapshot_of(rows, facts)
