"""The engine's plans carried out on dicts, so that thousands of histories take seconds."""

from itertools import count

from starfeed.history.fold import Version, rules_of
from starfeed.history.order import append, merge
from starfeed.history.plan import Plan
from starfeed.history.revisions import revise
from starfeed.model.load import load_model
from starfeed.model.records import FIRST_STAMP, Record
from tests.support.reference import Change, version_as_of
from tests.support.translation import KEYS, MODEL, snapshot_of

DIMENSIONS = load_model(None).dimensions


class PaperStar:
    def __init__(self):
        self.rows = {name: {} for name in MODEL}  # by surrogate key: (member, Version)
        self.logs, self.heads, self.orders = {}, {}, {}
        self._keys, self._stamps, self._batch_ids = count(1), count(FIRST_STAMP), count(1)

    def versions(self, dimension, member):
        rows = [row for owner, row in self.rows[dimension].values() if owner == member]
        copies = [
            Version(v.key, v.valid_from, v.valid_to, dict(v.values), v.inferred) for v in rows
        ]
        return sorted(copies, key=lambda version: version.valid_from)

    def load(self, events):
        batch_id, changes = next(self._batch_ids), {}
        for event in events:
            marks = {"deleted": event.deleted, "arrival": next(self._stamps), "batch_id": batch_id}
            if isinstance(event, Change):
                name, member = event.dimension, event.member
                values = dict(event.values)
                record = Record(f"dim_{name}", str(member), (member,), values, event.time, **marks)
                changes.setdefault((name, member), []).append(record)
            else:
                key, lines = (event.order,), [item._asdict() for item in event.items]
                record = Record("fact", str(event.order), key, {}, event.time, lines=lines, **marks)
                self.heads[key], stands = revise(self.heads.get(key), record)
                if stands:
                    self.orders[key] = self._lines(event)
        plans = {name: Plan(dimension) for name, dimension in DIMENSIONS.items()}
        for (name, member), records in changes.items():
            self._plan(plans[name], name, member, records)
        for name, plan in plans.items():
            self._write(name, plan)

    def _plan(self, plan, name, member, records):
        log, stored = self.logs.get((name, member), []), self.versions(name, member)
        last = stored[-1] if stored and stored[-1].valid_to is None else None
        is_open = last is not None and not last.inferred
        if (is_open or not log) and append(records, log[-1].at if log else None):
            plan.extend((member,), last, records)
            self.logs[name, member] = log + records
        else:
            self.logs[name, member], added, _ = merge(log, records)
            if added:
                plan.refold((member,), stored, self.logs[name, member], added)

    def _write(self, name, plan):
        rows, shared = self.rows[name], rules_of(plan.dimension).shared
        for key in plan.deletes:
            del rows[key]
        for version in plan.respans:
            row = rows[version.key][1]
            row.valid_from, row.valid_to = version.valid_from, version.valid_to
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

    def _link(self, name, member, as_of):
        if not self.versions(name, member):
            key = next(self._keys)
            self.rows[name][key] = member, rules_of(DIMENSIONS[name]).inferred(key)
        key = version_as_of(self.versions(name, member), as_of).key
        return {f"{name}_key": key, KEYS[name]: member}

    def _lines(self, order):
        return [
            {"order_id": order.order, "line_number": number, "order_date": order.as_of}
            | item._asdict()
            | self._link("customer", order.customer, order.as_of)
            | self._link("product", item.product, order.as_of)
            for number, item in enumerate(order.items, 1)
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
