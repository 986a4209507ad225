"""starfeed's own planning, with dicts for tables, so that thousands of histories take seconds.

Nothing here decides. It answers what the planning asks for, and carries out the plans.
"""

from copy import copy
from itertools import count

from starfeed.history.entry import entries_of, history_order
from starfeed.history.facts import FactPlan
from starfeed.history.fold import rules_of
from starfeed.history.placing import Need, Window, place
from starfeed.history.plan import Plan
from starfeed.model.envelope import Arrival, ArrivalKind
from starfeed.model.load import load_model
from starfeed.model.records import Reading, Record
from tests.support.harness import START
from tests.support.reference import Change, version_as_of
from tests.support.translation import KEYS, snapshot_of

BUILTIN = load_model(None)


def _record(event):
    if isinstance(event, Change):
        table, key, values, lines = f"dim_{event.dimension}", event.member, event.values, ()
    else:
        table, key = "fact_order_line", event.order
        values = {"order_date": event.as_of, "customer_id": event.customer}
        lines = tuple(
            {"product_code": code, "quantity": quantity, "unit_price": price}
            for code, quantity, price in event.items
        )
    if event.deleted:
        values, lines = {}, ()
    return Record(table, str(key), (key,), dict(values), event.time, None, event.deleted, lines)


class PaperStar:
    def __init__(self, star=BUILTIN):
        self.star = star
        self.rows = {name: {} for name in star.dimensions}  # by surrogate key: (member, Version)
        self.logs, self.orders = {}, {}
        self.entries_read = 0
        self._keys, self._batch_ids = count(1), count(1)

    def versions(self, dimension, member):
        rows = [copy(row) for owner, row in self.rows[dimension].values() if owner == member]
        return sorted(rows, key=lambda version: version.valid_from)

    def load(self, events, message_times=None, rejected=()):
        """One batch. Gives the messages whose numbers are in `rejected`, for `replay`."""
        batch_id = next(self._batch_ids)
        messages = [
            (event, Arrival(ArrivalKind.QUEUE, batch_id, number, time))
            for number, event, time in zip(count(1), events, message_times or [START] * len(events))
        ]
        self._apply(batch_id, [each for n, each in enumerate(messages) if n not in rejected])
        return [messages[n] for n in rejected]

    def replay(self, messages):
        self._apply(next(self._batch_ids), sorted(messages, key=lambda each: each[1]))

    def _apply(self, batch_id, messages):
        arrived = {name: {} for name in self.star.tables}
        for event, arrival in messages:
            [[entry]] = entries_of([(Reading([_record(event)]), arrival)]).values()
            arrived[entry.record.table].setdefault(entry.record.key, []).append(entry)
        for name, dimension in self.star.dimensions.items():
            plan = Plan(dimension)
            for placed in self._log(dimension, arrived[dimension.table], batch_id):
                stored = self.versions(name, *placed.key)
                if placed.start:
                    stored = stored[stored.index(version_as_of(stored, placed.since)) :]
                assert not placed.is_in_order or all(each.valid_to is None for each in stored)
                plan.add(placed, stored)
            self._write(name, plan)
        for fact in self.star.facts.values():
            plan = FactPlan(fact)
            for placed in self._log(fact, arrived[fact.table], batch_id):
                plan.add(placed)
            assert not any(record.key in self.orders for record in plan.inserts)
            for record in plan.inserts + plan.replacements:
                self.orders[record.key] = self._lines(record)

    def _log(self, table, arrived, batch_id):
        for key, entries in arrived.items():
            log = self.logs.get((table.table, key), [])
            latest = max(((e.effective_at, e.record.deleted) for e in log), default=None)
            placed = place(table, entries, batch_id, latest)
            while isinstance(placed, Need):
                placed = place(table, entries, batch_id, latest, self._window(log, placed))
            since, written = placed.rewrite or (None, placed.added)
            kept = [entry for entry in log if since is None or entry.effective_at < since]
            self.logs[table.table, key] = sorted([*kept, *written], key=history_order)
            if placed.added:
                yield placed

    def _window(self, log, need):
        later = [e for e in log if need.batch_id and e.arrival.batch_id >= need.batch_id]
        since = min([need.since, *(entry.wanted_at for entry in later)])
        before = [entry.effective_at for entry in log if entry.effective_at < since]
        is_whole = len(before) < need.look_back
        entries = [copy(e) for e in log if is_whole or e.effective_at >= before[-need.look_back]]
        self.entries_read += len(entries)
        return Window(need, entries, is_whole)

    def _write(self, name, plan):
        rows, shared = self.rows[name], rules_of(plan.dimension).shared
        for key in plan.deletes:
            del rows[key]
        for version in plan.ends:
            rows[version.key][1].valid_to = version.valid_to
        for (member,), version in plan.overwrites:
            for owner, row in rows.values():
                if owner == member and row.valid_from < version.valid_from:
                    row.values = row.values | {column: version.values[column] for column in shared}
        for _, version in plan.inserts:
            version.key = next(self._keys)
        for (member,), version in plan.updates + plan.inserts:
            rows[version.key] = member, version
        for fact in self._facts():
            key, as_of = fact[f"{name}_key"], fact["order_date"]
            for old_key, start, end, version in plan.spans:
                if old_key == key and (not start or start <= as_of) and (not end or as_of < end):
                    fact[f"{name}_key"] = version.key

    def _look_up(self, name, member, as_of):
        if not self.versions(name, member):
            key = next(self._keys)
            self.rows[name][key] = member, rules_of(self.star.dimensions[name]).inferred(key)
        return {f"{name}_key": version_as_of(self.versions(name, member), as_of).key}

    def _lines(self, order):
        values = order.values
        return [
            {"order_id": order.business_key, "line_number": number}
            | values
            | line
            | self._look_up("customer", values["customer_id"], values["order_date"])
            | self._look_up("product", line["product_code"], values["order_date"])
            for number, line in enumerate(order.lines, 1)
        ]

    def _facts(self):
        return [line for lines in self.orders.values() for line in lines]

    def snapshot(self):
        rows = {
            name: [
                {f"{name}_key": key, KEYS[name]: member, "is_inferred": row.inferred}
                | {"valid_from": row.valid_from, "valid_to": row.valid_to, **row.values}
                for key, (member, row) in table.items()
            ]
            for name, table in self.rows.items()
        }
        return snapshot_of(rows, self._facts())
