"""What the star should hold after some events, worked out slowly and without starfeed's code.

A model is plain data: {dimension: {column: its scd, or its keys in the model file}}. Events are
given in order of arrival, which matters only between equal times.
"""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

INFERRED_FROM = datetime(1900, 1, 1, tzinfo=UTC)


class Change(NamedTuple):
    dimension: str
    member: object
    time: datetime
    values: dict  # a missing column is absent, and None is NULL
    deleted: bool = False


class Item(NamedTuple):
    product: str
    quantity: int
    unit_price: Decimal


class Revision(NamedTuple):
    order: str
    time: datetime
    as_of: datetime | None = None
    customer: int | None = None
    items: tuple = ()
    deleted: bool = False


class Version(NamedTuple):
    valid_from: datetime
    valid_to: datetime | None
    values: dict
    inferred: bool = False


class Line(NamedTuple):
    as_of: datetime
    quantity: int
    unit_price: Decimal
    links: dict  # {dimension: (member, the start of its version)}


class Snapshot(NamedTuple):
    versions: dict  # {(dimension, member): [Version]}, oldest first
    lines: dict  # {(order, line number): Line}


def in_effect(messages):
    """Each event at the time that it takes effect, from (event, its message's time) as they came.

    An event's own time may be None.
    """
    placed = []
    for event, message_time in messages:
        subject = event[:2] if isinstance(event, Change) else event.order
        earlier = [(own, at) for at, own, _, other in placed if other == subject]
        if event.time and any(own and own >= event.time for own, _ in earlier):
            at = max([event.time] + [at for own, at in earlier if own and own <= event.time])
        else:
            after = [at + timedelta(microseconds=1) for _, at in earlier]
            at = max([event.time or message_time, *after])
        placed.append((at, event.time, event, subject))
    placed.sort(key=lambda each: (each[0], each[1] or each[0]))
    return [event._replace(time=at) for at, _, event, _ in placed]


def _given(changes, column):
    return [c.values[column] for c in changes if not c.deleted and column in c.values]


def _or_default(value, changes, spec):
    return spec.get("default") if value is None and not all(c.deleted for c in changes) else value


def _latest(changes, column, spec):
    return _or_default([None, *_given(changes, column)][-1], changes, spec)


def _earliest(changes, column, spec):
    value = next((value for value in _given(changes, column) if value is not None), None)
    return _or_default(value, changes, spec)


def _previous(changes, column, spec):
    # Of changes at one time, only the result was ever shown.
    times = sorted({change.time for change in changes})
    shown = [_latest([c for c in changes if c.time <= time], column, spec) for time in times]
    return next((value for value in reversed(shown) if value != shown[-1]), None)


def _shown(column, spec, ever, by_its_end):
    """What a version shows, from all of its member's changes and those before the version ends."""
    scd = spec.get("scd", 2)
    seen = by_its_end if scd == 2 or spec.get("scope") == "version" else ever
    values = {column: (_earliest if scd == 0 else _latest)(seen, column, spec)}
    if spec.get("previous"):
        values[f"previous_{column}"] = _previous(seen, column, spec)
    if spec.get("current"):
        values[f"current_{column}"] = _latest(ever, column, spec)
    return values


def _in_time_order(events):
    return sorted(events, key=lambda event: event.time)


def member_versions(columns, changes, respan=list):
    """`respan` may move and cut the versions, which have only their type 2 values by then."""
    specs = {c: kind if isinstance(kind, dict) else {"scd": kind} for c, kind in columns.items()}
    tracked = [column for column, spec in specs.items() if spec.get("scd", 2) == 2]
    ever = _in_time_order(changes)
    versions, before = [], None
    for time in sorted({change.time for change in ever}):
        so_far = [change for change in ever if change.time <= time]
        state = None if so_far[-1].deleted else {c: _latest(so_far, c, specs[c]) for c in tracked}
        if state != before:
            if before is not None:
                versions[-1] = versions[-1]._replace(valid_to=time)
            if state is not None:
                versions.append(Version(time, None, state))
        before = state
    born = versions and versions[0].valid_from
    versions = [version._replace(values={}) for version in respan(versions)]
    for version in versions:
        end = version.valid_to
        by_its_end = [c for c in ever if end is None or c.time < end or c.time <= born]
        for column, spec in specs.items():
            version.values.update(_shown(column, spec, ever, by_its_end))
    return versions


def version_as_of(versions, moment):
    return [versions[0], *(version for version in versions if version.valid_from <= moment)][-1]


def expected(model, events):
    """The Snapshot. It has an inferred member only where a line points at it."""
    logs, versions, lines = {}, {}, {}
    for event in events:
        if isinstance(event, Change):
            logs.setdefault((event.dimension, event.member), []).append(event)
    for (dimension, member), changes in logs.items():
        if history := member_versions(model[dimension], changes):
            versions[dimension, member] = history

    def link(dimension, member, as_of):
        inferred = Version(INFERRED_FROM, None, dict.fromkeys(model[dimension]), inferred=True)
        history = versions.setdefault((dimension, member), [inferred])
        return member, version_as_of(history, as_of).valid_from

    standing = {e.order: e for e in _in_time_order(events) if isinstance(e, Revision)}
    for order in standing.values():
        for number, item in enumerate(() if order.deleted else order.items, 1):
            members = {"customer": order.customer, "product": item.product}
            links = {name: link(name, member, order.as_of) for name, member in members.items()}
            lines[order.order, number] = Line(order.as_of, item.quantity, item.unit_price, links)
    return Snapshot(versions, lines)
