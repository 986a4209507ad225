"""Orders that several sources tell of in parts: events, and their rows without starfeed's code."""

from typing import NamedTuple

from tests.support.harness import hour, xml

HEADER = ("placed", "buyer", "status", "note")


def model(is_keyed):
    keyed = 'key = ["line_id"]\ndeleted = "@gone"' if is_keyed else ""
    return f"""
        [dimensions.buyer]
        key = ["id"]
        columns.id = {{}}
        [facts.sale]
        queue = "sales"
        record = "whole"
        key = ["id"]
        as_of = "placed"
        time = "at"
        [facts.sale.columns]
        id = {{}}
        placed = {{ type = "timestamptz" }}
        buyer = {{ dimension = "buyer" }}
        status = {{ default = "new" }}
        note = {{ from = false }}
        [facts.sale.lines]
        record = "line"
        {keyed}
        [facts.sale.lines.columns]
        line_id = {{ type = "integer" }}
        qty = {{ type = "integer", required = true }}
        item = {{ dimension = "buyer", required = false }}
        colour = {{ default = "red" }}
        [[facts.sale.sources]]
        record = "part"
        absent = "keep"
        columns = {{ note = "note" }}
        [[facts.sale.sources]]
        queue = "heads"
        record = "head"
        lines = false
        columns = {{ placed = false, buyer = false }}
        [[facts.sale.sources]]
        queue = "heads"
        record = "cancel"
        deleted = true
    """


class Event(NamedTuple):
    source: str
    order: str
    at: int
    values: dict
    lines: dict  # by line_id: its values, or None to remove it


def made_up_events(rng, count, is_keyed):
    def some(values, always=()):
        return {name: each for name, each in values.items() if name in always or rng.randrange(2)}

    def line(is_whole):
        if is_keyed and not is_whole and rng.randrange(4) == 0:
            return None
        values = {"qty": rng.randint(1, 3), "item": rng.choice(["i1", "i2", None])}
        return some(values | {"colour": rng.choice(["red", "blue", None])}, ["qty"] * is_whole)

    events = []
    for at in range(count):
        source = rng.choice(["whole", "part", "part", "part", "part", "head", "cancel"])
        is_whole = source == "whole"
        values = {
            "placed": rng.randrange(3),
            "buyer": rng.choice(["c1", "c2"]),
            "status": rng.choice(["new", "paid", None]),
            "note": rng.choice(["a", "b", None]),
        }
        ids = rng.sample(range(3), rng.randint(is_whole, 2))
        lines = {number: line(is_whole) for number in ids}
        values = some(values, ["placed", "buyer"] * is_whole)
        events.append(Event(source, rng.choice("xy"), at, values, lines))
    return events


def message(event):
    values = {n: hour(v).isoformat() if n == "placed" else v for n, v in event.values.items()}
    lines = "".join(
        xml("line", line_id=number, **line)
        if line is not None
        else f'<line gone="true"><line_id>{number}</line_id></line>'
        for number, line in event.lines.items()
    )
    body = xml(event.source, id=event.order, at=hour(event.at).isoformat(), **values)
    queue = "sales" if event.source in ("whole", "part") else "heads"
    return queue, body.replace(f"</{event.source}>", f"{lines}</{event.source}>")


def _header(events, name):
    """The last event that speaks of it decides."""
    silent = {"whole": ["note"], "head": ["placed", "buyer", "note"]}
    for event in reversed(events):
        if event.source == "part" and name in event.values:
            return event.values[name]
        if event.source != "part" and name not in silent[event.source]:
            return event.values.get(name)
    return None


def _lines(events, is_keyed):
    events = [event for event in events if event.source != "head" and event.lines]
    if not is_keyed:
        return events[-1].lines if events else {}
    lines = {}
    for number in range(3):
        line = None
        for event in events:
            if event.source == "whole":
                line = event.lines.get(number)
            elif number in event.lines:
                given = event.lines[number]
                line = None if given is None else (line or {}) | given
        lines |= {} if line is None else {number: line}
    return lines


def expected(events, is_keyed):
    """Rows of (order, line_id, *HEADER, qty, item, colour), and how many orders wait."""
    rows, waiting = set(), 0
    for order in {event.order for event in events}:
        own = sorted((event for event in events if event.order == order), key=lambda e: e.at)
        cancelled = max((event.at for event in own if event.source == "cancel"), default=-1)
        since = [event for event in own if event.at > cancelled]
        placed, buyer, status, note = (_header(since, name) for name in HEADER)
        lines = _lines(since, is_keyed)
        if placed is None or not buyer or not lines or any("qty" not in v for v in lines.values()):
            waiting += cancelled < 0
            continue
        for number, line in lines.items():
            head = (order, number, hour(placed), buyer, status or "new", note)
            rows.add((*head, line["qty"], line.get("item"), line.get("colour") or "red"))
    return rows, waiting
