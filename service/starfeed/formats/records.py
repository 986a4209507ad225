"""One table's texts to a record, whatever format they came in."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from starfeed.errors import RejectionError
from starfeed.formats.lines import LineBuilder
from starfeed.formats.raw import Fault, Raw, Text
from starfeed.formats.references import KeyChecks
from starfeed.formats.values import ControlValidator, FieldError, Validator
from starfeed.model.field import Condition, Control
from starfeed.model.personal import pointers
from starfeed.model.records import Record, Sighting, Values, key_text
from starfeed.model.star import Table
from starfeed.model.times import instant
from starfeed.settings import Settings

_TIME, _SEQUENCE, _DELETED = Control.TIME, Control.SEQUENCE, Control.DELETED


class Builder:
    def __init__(self, table: Table, settings: Settings, needs_time: bool = False) -> None:
        """`table` is one source of a table."""
        self.table, zone = table, table.zone
        self._needs_time = needs_time
        key = [table.fields[name] for name in table.key]
        read = [field for field in table.attributes if field.is_read]
        # Of a partial fact, only the result must have them.
        optional = [field.name for field in read if table.as_of and not table.absent_is_null]
        fields = [field for field in table.fields.values() if field.is_read]
        self._whole = Validator(fields, zone, table.as_of, optional)
        self._key = Validator(key, zone)
        self._pointers = [
            Validator([table.all_fields[name] for name in each.fields], zone)
            for each in table.personal
        ]
        self._control = ControlValidator(table.controls, zone).typed
        # A delete needs only its key and its time, which for a fact may be its as_of.
        if needs_time:
            key += [replace(field, required=False) for field in read if field.name == table.as_of]
        self._ending = Validator(key, zone, table.as_of)
        self._nulls = dict.fromkeys(field.name for field in read if table.absent_is_null)
        self._pins = Control.KEPT_KEY in table.controls
        self._checks = KeyChecks(table, settings, of_lines=False)
        self._lines = LineBuilder(table, settings).build if table.lines else None

    def wants(self, raw: Raw) -> bool:
        return all(self.accepts(condition, raw.get(condition)) for condition in self.table.where)

    @staticmethod
    def accepts(condition: Condition, text: Text) -> bool:
        """One that `where` can't judge is wanted, so that it is rejected and not passed over."""
        return isinstance(text, Fault) or (text or "").casefold() in condition.accepted

    def is_delete(self, raw: Raw) -> bool:
        """As far as can be told."""
        try:
            return self._is_delete(raw)
        except FieldError:
            return False

    def _is_delete(self, raw: Raw) -> bool:
        return self.table.deletes_all or (_DELETED in raw and bool(self._control(raw, _DELETED)))

    def sight(self, raw: Raw, lines: Sequence[Raw]) -> Sighting:
        table, key = self.table, _if_readable(self._key, raw)
        text = key_text(tuple(key[name] for name in table.key)) if key else None
        rows = [
            _if_readable(parts, raw | line) for parts in self._pointers for line in lines or [{}]
        ]
        return Sighting((table.table, text), [*dict.fromkeys(pointers(table, {}, rows))])

    def build(self, raw: Raw, lines: Sequence[Raw], now: datetime) -> Record:
        table, control = self.table, self._control
        try:
            for condition in table.where:
                if isinstance(fault := raw.get(condition), Fault):
                    raise FieldError("bad_value", condition, fault.complaint)
            deleted = (table.deletes_all or _DELETED in raw) and self._is_delete(raw)
            values = (self._ending if deleted else self._whole).typed(raw)
            time = control(raw, _TIME) if _TIME in raw else None
            sequence = control(raw, _SEQUENCE) if _SEQUENCE in raw else None
            if time is None and self._needs_time:
                time = self._time_instead(values)
            if time is not None and time - now > table.max_future:
                raise FieldError(
                    "future_time",
                    _TIME,
                    f"{time.isoformat()} is more than max_future ({table.max_future}) ahead, "
                    "and would mask every later change; correct it, or raise max_future",
                )
            checks = self._checks
            if checks.references and not deleted:
                checks.check_references(values)
            names = table.key
            key = (values.pop(names[0]),) if len(names) == 1 else tuple(map(values.pop, names))
            text = key_text(key)
            if len(text) > checks.short:
                checks.check_length(text, names[0])
            if deleted:
                return Record(table.table, text, key, {}, time, sequence, True)
            if len(values) < len(self._nulls):
                values = self._nulls | values
            kept, removed = self._lines(lines) if self._lines else ((), None)
            pinned = self._pinned_key(raw) if self._pins else None
            return Record(
                table.table, text, key, values, time, sequence, False, kept, pinned, removed
            )
        except FieldError as error:
            raise self._rejection(raw, error) from None

    def add_until(self, record: Record, raw: Raw, now: datetime) -> None:
        """Only a load reads `Control.UNTIL`."""

    def _pinned_key(self, raw: Raw) -> int:
        key: int = self._control({Control.KEPT_KEY: raw.get(Control.KEPT_KEY)}, Control.KEPT_KEY)
        return key

    def _time_instead(self, values: Values) -> datetime:
        as_of = values.get(self.table.as_of) if self.table.as_of else None
        if as_of is None:
            raise FieldError(
                "no_time", _TIME, 'is missing, and ordering = "event_time" needs it; send it'
            )
        return instant(as_of, self.table.zone)

    def _rejection(self, raw: Raw, error: FieldError) -> RejectionError:
        table, slot = self.table, error.slot
        key = ", ".join((raw.get(name) or "?")[:80] for name in table.key)
        if slot in table.sought:
            place = f"{table.sought[slot].path.text} "
        else:
            place = f"{slot.name.lower()} " if isinstance(slot, Control) else ""
        return RejectionError(error.kind, f"{table.name} {key}: {place}{error.complaint}")


def _if_readable(validator: Validator, raw: Raw) -> Values:
    try:
        return validator.typed(raw)
    except FieldError:
        return {}
