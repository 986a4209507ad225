"""Models as plain data, and what must hold of a warehouse under any of them."""

import json
from copy import deepcopy

from starfeed.operations.verify.rules import verify
from tests.support.harness import hour, xml


def _inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_inline(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return json.dumps(value)


def toml(model):
    return "\n".join(f"{section} = {_inline(value)}" for section, value in model.items())


def table(name, columns, key=("id",), **keys):
    """A dimension or a fact, whose records are `name` elements on the queue of that name."""
    keys = {"queue": name, "record": name, "time": "at", "deleted": "gone"} | keys
    return {"key": key, "columns": columns, **keys}


def record(tag, at, /, **values):
    return tag, xml(tag, at=hour(at).isoformat(), **values)


def edited(model, edits):
    """A copy with each dotted path set, or removed for None."""
    model = deepcopy(model)
    for path, value in edits.items():
        *steps, last = path.split(".")
        section = model
        for step in steps:
            section = section.setdefault(step, {})
        if value is None:
            del section[last]
        else:
            section[last] = value
    return model


async def assert_sound(warehouse, rejects=0):
    assert (await verify(warehouse.connection, warehouse.star)).findings == []
    etl = warehouse.star.etl_schema.replace('"', '""')
    reasons = await warehouse.rows(f'SELECT reason FROM "{etl}".reject')
    assert len(reasons) == rejects, reasons


async def layout(warehouse):
    """The star's columns, indexes and constraints, in no order."""
    rows = await warehouse.rows(
        """SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, is_identity,
                            generation_expression)
           FROM information_schema.columns WHERE table_schema = 'dw'
           UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'dw'
           UNION ALL SELECT concat_ws(' ', conname, pg_get_constraintdef(pg_constraint.oid))
           FROM pg_constraint JOIN pg_namespace ON pg_namespace.oid = connamespace
           WHERE nspname = 'dw'""",
    )
    return {row[0] for row in rows}
