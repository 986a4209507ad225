"""One table's texts to a record, whatever format they came in."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, tzinfo

from starfeed.errors import RejectionError
from starfeed.formats.interface import Member
from starfeed.formats.values import ControlValidator, Faults, FieldError, Raw, Validator
from starfeed.model.records import Record, Values, key_text
from starfeed.model.star import Control, Slot, Table
from starfeed.model.times import instant
from starfeed.settings import Settings

_TIME, _SEQUENCE, _DELETED = Control.TIME, Control.SEQUENCE, Control.DELETED


class Builder:
    def __init__(
        self, table: Table, zone: tzinfo, settings: Settings, needs_time: bool = False
    ) -> None:
        self.table = table
        self._zone = zone
        self._needs_time = needs_time
        self._max_key_bytes = settings.max_key_bytes
        key = [table.fields[name] for name in table.key]
        self._whole = Validator(table.fields.values(), zone, table.as_of)
        self._line = Validator(table.line_fields.values(), zone)
        self._key = Validator(key, zone)
        self._control = ControlValidator(table.controls, zone).typed
        # A delete needs only its key and its time, which for a fact may be its as_of.
        if needs_time and table.as_of and table.as_of not in table.key:
            key.append(replace(table.fields[table.as_of], required=False))
        self._ending = Validator(key, zone, table.as_of)
        names = [field.name for field in table.attributes]
        self._nulls = dict.fromkeys(names) if table.absent_is_null else None
        self._pins = Control.KEPT_KEY in table.controls
        self._line_nulls = dict.fromkeys(table.line_fields)
        fields = table.all_fields
        # References that could be half given, or too long to be a key.
        checked = [
            reference.fields
            for reference in table.references
            if len(reference.fields) > 1 or fields[reference.fields[0]].type == "text"
        ]
        self._short_key = self._max_key_bytes // 4  # characters that can't make too many bytes
        self._checked = [names for names in checked if names[0] not in table.line_fields]
        self._checked_in_lines = [names for names in checked if names[0] in table.line_fields]

    def wants(self, raw: Raw) -> bool:
        return all((raw.get(each) or "").casefold() in each.accepted for each in self.table.where)

    def member(self, raw: Raw) -> Member:
        """Whose record it is, even if nothing but its key can be read."""
        try:
            values = self._key.typed(raw)
        except FieldError:
            return self.table.table, None
        return self.table.table, key_text(tuple(values[name] for name in self.table.key))

    def build(self, raw: Raw, lines: Sequence[Raw], faults: Faults, now: datetime) -> Record:
        table, control = self.table, self._control
        try:
            deleted = _DELETED in raw and bool(control(raw, _DELETED))
            for slot, complaint in faults:
                if not deleted or slot in (*self._ending.fields, _TIME, _SEQUENCE, _DELETED):
                    raise FieldError("bad_value", slot, complaint)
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
                    "and would mask every later change",
                )
            if self._checked and not deleted:
                self._check_references(values, self._checked)
            key = tuple(map(values.pop, table.key))
            text = key_text(key)
            if len(text) > self._short_key:
                self._check_length(text, table.key[0])
            if deleted:
                return Record(table.table, text, key, {}, time, sequence, True)
            if self._nulls is not None and len(values) < len(self._nulls):
                values = self._nulls | values
            typed_lines = self._lines(lines) if table.lines else ()
            pinned = self._pinned_key(raw) if self._pins else None
            return Record(
                table.table, text, key, values, time, sequence, False, typed_lines, pinned
            )
        except FieldError as error:
            raise self._rejection(raw, error) from None

    def end_of(self, record: Record, raw: Raw, now: datetime) -> Record | None:
        """The delete that the record's `Control.UNTIL` implies. Only a load reads that."""
        return None

    def _pinned_key(self, raw: Raw) -> int:
        key: int = self._control({Control.KEPT_KEY: raw.get(Control.KEPT_KEY)}, Control.KEPT_KEY)
        return key

    def _time_instead(self, values: Values) -> datetime:
        as_of = values.get(self.table.as_of) if self.table.as_of else None
        if as_of is None:
            raise FieldError("no_time", _TIME, 'is missing, and ordering = "event_time" needs it')
        return instant(as_of, self._zone)

    def _lines(self, lines: Sequence[Raw]) -> tuple[Values, ...]:
        if not lines:
            raise FieldError("no_lines", None, "has no line; to cancel it, send it as deleted")
        typed = self._line.all_typed(lines)
        if typed is None or self._checked_in_lines:
            for number, line in enumerate(lines):
                try:
                    values = typed[number] if typed else self._line.typed(line)
                    self._check_references(values, self._checked_in_lines)
                except FieldError as error:
                    error.complaint += f" (line {number + 1})"
                    raise
        assert typed is not None
        if sum(map(len, typed)) == len(typed) * len(self._line_nulls):
            return typed
        return tuple([self._line_nulls | values for values in typed])

    def _check_references(self, values: Values, references: list[tuple[str, ...]]) -> None:
        for names in references:
            if len(names) == 1:
                text = values.get(names[0]) or ""
            else:
                # A part that the record's own key shares is there even when the reference isn't.
                own = [name for name in names if name not in self.table.key] or names
                states = {(name in values, values.get(name) is None) for name in own}
                if len(states) > 1 and any(name in values for name in own):
                    slot = next(name for name in own if values.get(name) is None)
                    raise FieldError("missing_value", slot, "is missing from a composite reference")
                text = "".join(str(values.get(name) or "") for name in names)
            if len(text) > self._short_key:
                self._check_length(text, names[0])

    def _check_length(self, key: str, slot: Slot) -> None:
        if len(key.encode()) > self._max_key_bytes:
            raise FieldError(
                "key_too_long",
                slot,
                f"makes a key of more than {self._max_key_bytes:,} bytes (STARFEED_MAX_KEY_BYTES)",
            )

    def _rejection(self, raw: Raw, error: FieldError) -> RejectionError:
        table, slot = self.table, error.slot
        key = ", ".join((raw.get(name) or "?")[:80] for name in table.key)
        if slot in table.paths:
            place = f"{table.paths[slot].text} "
        else:
            place = f"{slot.name.lower()} " if isinstance(slot, Control) else ""
        return RejectionError(error.kind, f"{table.name} {key}: {place}{error.complaint}")
