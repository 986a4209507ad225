"""What a load adds to the model's reading of a record: its time, its end and its old key."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel, ConfigDict

from starfeed.errors import RejectionError
from starfeed.formats.records import Builder
from starfeed.formats.xml.walk import Faults, Raw, quoted
from starfeed.model.paths import Path, named, parse_path
from starfeed.model.records import IMPLIED, Key, Record
from starfeed.model.star import TIME, Dimension, Fact, Field, Star
from starfeed.model.times import read_time, start_of
from starfeed.model.values import read_value
from starfeed.settings import Settings

UNTIL, PINNED = "\0until", "\0keep-keys"


class Extract(BaseModel):
    """How a load reads its source. It is stored with each reject, for the replay."""

    model_config = ConfigDict(frozen=True)

    tables: tuple[str, ...]
    started_at: datetime
    time: str | None = None
    at: datetime | None = None
    until: str | None = None
    until_inclusive: bool = False
    keep_keys: str | None = None
    # Only for rows: by header, the spelling that the column's cells settled, or the doubts left.
    formats: dict[str, str] = {}
    doubts: dict[str, tuple[str, ...]] = {}

    def default_time(self, table: Dimension | Fact) -> datetime | None:
        """On a live table, an old extract that was taken for new would undo later changes."""
        return self.at or (None if table.queue or self.time else self.started_at)


def column_path(text: str) -> Path:
    try:
        return parse_path(text)
    except ValueError:
        return named(text)


def load_fields(table: Dimension | Fact, extract: Extract) -> dict[str, Field]:
    """All that is read for each record, by slot."""
    fields = table.fields | table.controls
    if extract.time:
        fields[TIME] = Field(TIME, "timestamptz", column_path(extract.time))
    if extract.until and isinstance(table, Dimension):
        spelling = fields[TIME].format if TIME in fields else None
        fields[UNTIL] = Field(UNTIL, "timestamptz", column_path(extract.until), format=spelling)
    if extract.keep_keys and isinstance(table, Dimension):
        fields[PINNED] = Field(PINNED, "bigint", column_path(extract.keep_keys))
    return fields | (table.line_fields if isinstance(table, Fact) else {})


class LoadBuilder(Builder):
    def __init__(
        self,
        star: Star,
        table: Dimension | Fact,
        fields: dict[str, Field],
        extract: Extract,
        settings: Settings,
    ) -> None:
        controls = {slot: fields[slot] for slot in (*table.controls, TIME) if slot in fields}
        table = replace(
            table, fields={name: fields[name] for name in table.fields}, controls=controls
        )
        if isinstance(table, Fact):
            table = replace(table, line_fields={name: fields[name] for name in table.line_fields})
        super().__init__(table, star.zone, settings)
        self._extract = extract
        self._default_time = extract.default_time(table)
        self._extras = {slot: fields[slot] for slot in (UNTIL, PINNED) if slot in fields}

    def paths(self) -> Iterator[tuple[str, Path]]:
        yield from super().paths()
        yield from ((slot, field.path) for slot, field in self._extras.items())

    def build(self, raw: Raw, lines: Sequence[Raw], faults: Faults, now: datetime) -> Record:
        record = super().build(raw, lines, faults, now)
        if record.time is None:
            record.time = self._default_time
            if record.time is None:
                raise self._rejection(record, "no_time", "has no time; pass --at for such rows")
        for slot, field in () if record.deleted else self._extras.items():
            text = raw.get(slot)
            try:
                if slot == PINNED:
                    record.pinned_key = read_value(text or "", field.type, field.format, self._zone)
                elif text and (until := self._until(text, field, record.time, now)):
                    record.values[UNTIL] = until
            except ValueError as error:
                complaint = f"{field.path.text} {quoted(text)} {error}"
                raise self._rejection(record, "bad_value", complaint) from None
        return record

    def _until(self, text: str, field: Field, start: datetime, now: datetime) -> datetime | None:
        if text.lower() == "infinity":
            return None
        day = read_time(text, field.format).date()
        if day.year > (now + self.table.max_future).year:
            return None
        if self._extract.until_inclusive:
            until = start_of(day + timedelta(days=1), self._zone)
        else:
            until = read_value(text, field.type, field.format, self._zone)
        if until <= start:
            remedy = "" if self._extract.until_inclusive else "; is it --until-inclusive?"
            raise ValueError(f"is not after the row's start, {start.astimezone(UTC)}{remedy}")
        # A delete that far ahead would mask the changes before it.
        return None if until - now > self.table.max_future else until

    def _rejection(self, record: Record, kind: str, complaint: str) -> RejectionError:
        return RejectionError(kind, f"{self.table.name} {record.member[:80]}: {complaint}")


def implied(table: str, member: str, key: Key, at: datetime, deleted: bool = True) -> Record:
    return Record(table, member, key, {}, at, deleted=deleted, arrival=IMPLIED)


def with_ends(records: list[Record]) -> list[Record]:
    """The records, and a delete for each that has an end."""
    ended = [record for record in records if UNTIL in record.values]
    return records + [implied(r.table, r.member, r.key, r.values.pop(UNTIL)) for r in ended]
