"""A snowflake with every kind of column and link: its events, and the reference's tables."""

from datetime import UTC, datetime
from itertools import pairwise

from tests.support.harness import hour, hours
from tests.support.models import record, table
from tests.support.reference import INFERRED_FROM, Change, Version, member_versions, version_as_of

KINDS = {
    "fixed": {"scd": 0, "current": True},
    "latest": {"scd": 1, "previous": True, "inferred": "?"},
    "spanned": {"scd": 1, "scope": "version", "previous": True, "current": True},
    "tracked": {"scd": 2, "previous": True, "current": True, "inferred": "n/a"},
}
DEFAULTED = {f"{name}_or_a": kind | {"default": "A"} for name, kind in KINDS.items()}
REGION = {"dimension": "region"}
COUNTRY = {"dimension": "country"}
SHOP = {"dimension": "shop"}
SNOWFLAKE = {
    "warehouse": {"foreign_keys": True},
    "dimensions": {
        "region": table("region", {"id": {}, "name": {}}, first_valid_from="2024-01-01T02:00:00Z"),
        "country": table(
            "country",
            {
                "id": {},
                "name": {},
                "motto": {"scd": 1},
                "area": REGION | {"scd": 1},
                "zone": REGION,
                "neighbour": COUNTRY,
            },
            absent="null",
            first_valid_from="2024-01-01T01:00:00Z",
        ),
        "shop": table(
            "shop",
            {
                "chain": {},
                "id": {},
                **KINDS,
                **DEFAULTED,
                "site": COUNTRY | {"scd": 2, "previous": True},
                "origin": COUNTRY | {"scd": 0, "required": False},
                "depot": REGION | {"required": False},
                "supplier": COUNTRY | {"follow": "latest"},
                "market": REGION | {"scd": 1, "scope": "version"},
            },
            key=("chain", "id"),
        ),
    },
    "facts": {
        "sale": table(
            "sale",
            {
                "id": {},
                "sold": {"type": "timestamptz"},
                "seller": SHOP,
                "pickup": SHOP | {"required": False},
                "sent_to": COUNTRY,
            },
            as_of="sold",
        )
    },
}
MEMBERS = {
    "region": [("r1",), ("r2",)],
    "country": [("c1",), ("c2",)],
    "shop": [("doc-7", "12"), ("doc-71", "2")],
    "sale": [("s1",), ("s2",), ("s3",)],
}
NEVER = datetime.max.replace(tzinfo=UTC)
UNKNOWN = "the unknown member"


def _tables(model):
    return model["dimensions"] | model["facts"]


def _attributes(spec):
    return {name: each for name, each in spec["columns"].items() if name not in spec["key"]}


def _parts(model, name, column):
    return [f"{name}_{part}" for part in model["dimensions"][column["dimension"]]["key"]]


def _follows(owner, column):
    is_other = column.get("dimension", owner) != owner
    return is_other and column.get("scd", 2) == 2 and column.get("follow") != "latest"


def made_up_events(rng, count, ties=False):
    """Changes of dimensions and of the fact alike. A reference's value is the member."""
    events = []
    for number in range(count):
        name, values = rng.choice(["region", "country", "shop", "shop", "sale"]), {}
        for column, spec in _attributes(_tables(SNOWFLAKE)[name]).items():
            some = MEMBERS.get(spec.get("dimension"), ["A", "B", "C"])
            if column == "sold":
                values[column] = hour(rng.randint(-1, count // 4 if ties else count))
            elif name == "sale" and spec.get("required", True):
                values[column] = rng.choice(some)
            elif rng.randrange(2):
                values[column] = rng.choice([*some, None])
        time = hour(rng.randrange(1 + count // 4) if ties else number)
        events.append(Change(name, rng.choice(MEMBERS[name]), time, values, rng.randrange(7) == 0))
    return events


def message(event):
    spec = _tables(SNOWFLAKE)[event.dimension]
    values = dict(zip(spec["key"], event.member, strict=True), gone=event.deleted)
    for name, value in event.values.items():
        if "dimension" not in spec["columns"][name]:
            values[name] = value.isoformat() if name == "sold" else value
        elif len(parts := _parts(SNOWFLAKE, name, spec["columns"][name])) == 1:
            values[name] = value and value[0]
        else:
            values |= zip(parts, value or (None, None), strict=True)
    return record(event.dimension, hours(event.time), **values)


def expected(model, events):
    """{(table, member, valid_from): its row}, with a link as (member, its version's start)."""
    logs, histories, rows = {}, {}, {}
    for event in events:
        spec = _tables(model)[event.dimension]
        nulls = dict.fromkeys(_attributes(spec))
        if spec.get("absent") == "null" or "as_of" in spec:
            event = event._replace(values=nulls | event.values)
        logs.setdefault((event.dimension, event.member), []).append(event)

    def history(name, member):
        if (name, member) not in histories:
            spec = model["dimensions"][name]
            log = logs.get((name, member), [])
            versions = member_versions(_attributes(spec), log, lambda spans: cut(name, spans))
            histories[name, member] = versions or [_inferred(spec)]
        return histories[name, member]

    def cut(name, versions):
        """Where the parents that it follows start a version, other than their first."""
        spec = model["dimensions"][name]
        if versions and "first_valid_from" in spec:
            start = datetime.fromisoformat(spec["first_valid_from"])
            versions[0] = versions[0]._replace(valid_from=min(start, versions[0].valid_from))
        for version in versions:
            starts = {
                parent.valid_from
                for column, each in _attributes(spec).items()
                if _follows(name, each) and version.values[column]
                for parent in history(each["dimension"], version.values[column])[1:]
                if version.valid_from < parent.valid_from < (version.valid_to or NEVER)
            }
            for start, end in pairwise([version.valid_from, *sorted(starts), version.valid_to]):
                yield version._replace(valid_from=start, valid_to=end)

    def links(owner, values, as_of):
        spec = _tables(model)[owner]
        found = {}
        for name, column in spec["columns"].items():
            if "dimension" in column and values[name] is None:
                found[f"{name}_key"] = None if column.get("required", True) else UNKNOWN
            elif "dimension" in column:
                versions = history(column["dimension"], values[name])
                is_timed = "as_of" in spec or _follows(owner, column)
                version = version_as_of(versions, as_of) if is_timed else versions[-1]
                add(column["dimension"], values[name], version)
                found[f"{name}_key"] = values[name], version.valid_from
        return found

    def add(name, member, version):
        if (place := (name, member, version.valid_from)) not in rows:
            span = {"valid_to": version.valid_to, "is_inferred": version.inferred}
            rows[place] = version.values | span
            rows[place] |= links(name, version.values, version.valid_from)

    for (name, member), log in logs.items():
        if spec := model["facts"].get(name):
            last = sorted(log, key=lambda event: event.time)[-1]
            if not last.deleted:
                as_of = last.values[spec["as_of"]]
                rows[name, member, None] = last.values | links(name, last.values, as_of)
            continue
        for version in history(name, member):
            if not version.inferred:
                add(name, member, version)
    return rows


def _inferred(spec):
    values = {}
    for name, column in _attributes(spec).items():
        values[name] = column.get("inferred")
        values |= {f"previous_{name}": None} if column.get("previous") else {}
        values |= {f"current_{name}": values[name]} if column.get("current") else {}
    return Version(INFERRED_FROM, None, values, inferred=True)


async def snapshot(model, connection):
    """The stored tables in the form of `expected`, less inferred members that nothing points at."""
    places, rows, pointed_at = {}, {}, set()
    for name, spec in _tables(model).items():
        prefix = "fact" if "as_of" in spec else "dim"
        stored = await connection.fetch(f"SELECT * FROM dw.{prefix}_{name}")
        for row in stored if prefix == "dim" else ():
            place, key = (
                (tuple(row[part] for part in spec["key"]), row["valid_from"]),
                row[f"{name}_key"],
            )
            places[name, key] = UNKNOWN if key == 0 else place
        for row in map(dict, stored):
            member = tuple(row.pop(part) for part in spec["key"])
            place, key = (member, row.pop("valid_from", None)), row.pop(f"{name}_key", None)
            for column in ("inserted_batch_id", "updated_batch_id", "is_current", "date_key"):
                row.pop(column, None)
            for column, each in spec["columns"].items():
                if "dimension" not in each:
                    continue
                for kind in ("", "previous_", "current_"):
                    parts = [kind + part for part in _parts(model, column, each)]
                    if parts[0] in row:
                        value = tuple(map(row.pop, parts))
                        row[kind + column] = value if any(value) else None
                if (link := row[f"{column}_key"]) is not None:
                    row[f"{column}_key"] = places[each["dimension"], link]
                    pointed_at.add((each["dimension"], *row[f"{column}_key"]))
            if key != 0:
                assert (name, *place) not in rows
                rows[name, *place] = row
    return {at: row for at, row in rows.items() if not row.get("is_inferred") or at in pointed_at}
