"""One table's text values to a record, whether they came from XML or from a row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, tzinfo

from starfeed.errors import RejectionError
from starfeed.formats.values import FieldError, Validator
from starfeed.formats.xml.walk import Faults, Raw
from starfeed.model.paths import Path
from starfeed.model.records import Key, Record, Values, member_text
from starfeed.model.star import DELETED, SEQUENCE, TIME, Dimension, Fact, Field
from starfeed.model.times import start_of
from starfeed.settings import Settings


def instant(as_of: date, zone: tzinfo) -> datetime:
    return as_of if isinstance(as_of, datetime) else start_of(as_of, zone)


class Builder:
    def __init__(
        self, table: Dimension | Fact, zone: tzinfo, settings: Settings, needs_time: bool = False
    ) -> None:
        self.table = table
        self._zone = zone
        self._needs_time = needs_time
        self._max_key_bytes = settings.max_key_bytes
        self.where = [(f"\0where{n}", path, wanted) for n, (path, wanted) in enumerate(table.where)]
        self.line_fields = table.line_fields if isinstance(table, Fact) else {}
        self.has_lines = isinstance(table, Fact) and table.lines is not None
        order = [field for slot, field in table.controls.items() if slot != DELETED]
        key = [table.fields[name] for name in table.key]
        as_of = table.as_of if isinstance(table, Fact) else None
        self._whole = Validator([*table.fields.values(), *order], zone, as_of)
        self._line = Validator(self.line_fields.values(), zone)
        self._key = Validator(key, zone)
        self._deleted = Validator([f for s, f in table.controls.items() if s == DELETED], zone)
        # A delete needs only its key and its time, which for a fact may be its as_of.
        if needs_time and isinstance(table, Fact) and table.as_of not in table.key:
            order.append(replace(table.fields[table.as_of], required=False))
        self._ending = Validator([*key, *order], zone, as_of)
        is_whole = isinstance(table, Fact) or table.absent_is_null
        names = [name for name in table.fields if name not in table.key]
        self._nulls = dict.fromkeys(names) if is_whole else None
        self._line_nulls = dict.fromkeys(self.line_fields)
        fields = table.fields | self.line_fields
        # References that could be half given, or too long to be a key.
        checked = [
            reference.fields
            for reference in table.references
            if len(reference.fields) > 1 or fields[reference.fields[0]].type == "text"
        ]
        self._short_key = self._max_key_bytes // 4  # characters that can't make too many bytes
        self._checked = [names for names in checked if names[0] not in self.line_fields]
        self._checked_in_lines = [names for names in checked if names[0] in self.line_fields]

    def paths(self) -> Iterator[tuple[str, Path]]:
        for field in (*self.table.fields.values(), *self.table.controls.values()):
            yield field.name, field.path
        for slot, path, _ in self.where:
            yield slot, path

    def wants(self, raw: Raw) -> bool:
        return all((raw.get(slot) or "").casefold() in wanted for slot, _, wanted in self.where)

    def key(self, raw: Raw) -> Key | None:
        """The record's key, if at least that can be read."""
        try:
            values = self._key.typed(raw)
        except FieldError:
            return None
        return tuple(values[name] for name in self.table.key)

    def build(self, raw: Raw, lines: Sequence[Raw], faults: Faults, now: datetime) -> Record:
        table = self.table
        try:
            deleted = DELETED in raw and bool(self._deleted.typed(raw)[DELETED])
            validator = self._ending if deleted else self._whole
            for slot, complaint in faults:
                if not deleted or slot in validator.fields or slot == DELETED:
                    raise FieldError("bad_value", slot, complaint)
            values = validator.typed(raw)
            time, sequence = values.pop(TIME, None), values.pop(SEQUENCE, None)
            if time is None and self._needs_time:
                time = self._time_from_as_of(values)
            if time is not None and time - now > table.max_future:
                raise FieldError(
                    "future_time",
                    TIME,
                    f"{time.isoformat()} is more than max_future ({table.max_future}) ahead, "
                    "and would mask every later change",
                )
            if self._checked and not deleted:
                self._check_references(values, self._checked)
            key = tuple(map(values.pop, table.key))
            member = member_text(key)
            if len(member) > self._short_key:
                self._check_length(member, table.key[0])
            if deleted:
                return Record(table.table, member, key, {}, time, sequence, True)
            if self._nulls is not None and len(values) < len(self._nulls):
                values = self._nulls | values
            typed_lines = self._lines(lines) if self.has_lines else ()
            return Record(table.table, member, key, values, time, sequence, False, typed_lines)
        except FieldError as error:
            raise RejectionError(error.kind, self._reason(raw, error)) from None

    def _time_from_as_of(self, values: Values) -> datetime:
        as_of = values.get(self.table.as_of) if isinstance(self.table, Fact) else None
        if as_of is None:
            raise FieldError("no_time", TIME, 'is missing, and ordering = "event_time" needs it')
        return instant(as_of, self._zone)

    def _lines(self, lines: Sequence[Raw]) -> list[Values]:
        if not lines:
            raise FieldError("no_lines", "", "has no line; to cancel it, send it as deleted")
        typed = []
        for number, line in enumerate(lines, 1):
            try:
                values = self._line.typed(line)
                if self._checked_in_lines:
                    self._check_references(values, self._checked_in_lines)
            except FieldError as error:
                error.complaint += f" (line {number})"
                raise
            whole = len(values) == len(self._line_nulls)
            typed.append(values if whole else self._line_nulls | values)
        return typed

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

    def _check_length(self, key: str, slot: str) -> None:
        if len(key.encode()) > self._max_key_bytes:
            raise FieldError(
                "key_too_long",
                slot,
                f"makes a key of more than {self._max_key_bytes:,} bytes (STARFEED_MAX_KEY_BYTES)",
            )

    def _reason(self, raw: Raw, error: FieldError) -> str:
        table = self.table
        key = ", ".join((raw.get(name) or "?")[:80] for name in table.key)
        fields: dict[str, Field] = table.fields | table.controls | self.line_fields
        paths = {slot: field.path.text for slot, field in fields.items()}
        paths |= {slot: path.text for slot, path, _ in self.where}
        path = paths.get(error.slot, error.slot.lstrip("\0"))
        return " ".join(filter(None, [f"{table.name} {key}:", path, error.complaint]))
