"""For `--full`: a pass through the whole extract, before any of it is loaded."""

from collections.abc import Iterable, Sequence

from starfeed.control.extracts import (
    NAMELESS,
    Apart,
    Extract,
    begin_extract,
    has_ended,
    key_hash,
    list_apart,
    says_alive,
)
from starfeed.control.rejects import Reject, rejected_rows
from starfeed.control.stored import read_frozen_before
from starfeed.errors import StarfeedError
from starfeed.formats.duplicates import duplicate, identity
from starfeed.formats.readers import Readers
from starfeed.model.envelope import Envelope
from starfeed.model.load_options import LoadOptions
from starfeed.model.records import Decoded, Reading, Record
from starfeed.operations.backfill.scratch import Scratch
from starfeed.operations.extracts import compare
from starfeed.postgres.connection import Connection

_PAGE = 2000
_FEW, _SHARE = 100, 0.1  # An extract that would end more than both is taken to be cut short.


class FullExtract:
    def __init__(self, readers: Readers, options: LoadOptions, scratch: Scratch) -> None:
        self._readers, self._star, self._scratch = readers, readers.star, scratch
        self._now, self.at = options.started_at, options.at or options.started_at
        self._tables = [self._star.tables[name] for name in options.tables]
        self._found: set[str] = set()  # the tables of which it has a record
        self._nameless: set[str] = set()  # those with a rejected record that could be any key's
        self._has_duplicates = False
        self.notes: list[str] = []

    def survey(self, envelopes: Iterable[Envelope], keeps_facts: bool) -> None:
        records: list[Record] = []
        for envelope in envelopes:
            if isinstance(reading := self._readers.decode(envelope, self._now), Reading):
                records += reading.records
            else:
                self._take_rejected(envelope)
            if len(records) >= _PAGE:
                self._take(records, keeps_facts)
                records = []
        self._take(records, keeps_facts)
        for table in self._tables:
            if table.table not in self._found:
                raise StarfeedError(
                    f"the extract has no {table.name}, and --full would end every one; "
                    "check the source"
                )
        self.notes += [
            f"--full ends no {table.name} until the rejects without a readable key are replayed."
            for table in self._tables
            if table.table in self._nameless
        ]

    def _take_rejected(self, envelope: Envelope) -> None:
        for table, key in self.subjects(envelope):
            self._found.add(table)
            if key == NAMELESS:
                self._nameless.add(table)
            else:
                self._scratch.list_keys(table, [(key_hash(key), False, False)])

    def _take(self, records: Sequence[Record], keeps_facts: bool) -> None:
        for table in self._tables:
            name, scratch = table.table, self._scratch
            own = [record for record in records if record.table == name]
            self._found.update([name] if own else [])
            scratch.list_keys(
                name,
                ((key_hash(r.business_key), says_alive(r, self.at), has_ended(r)) for r in own),
            )
            for record in own:
                if (key := identity(table, record)) and not scratch.agrees(name, key, record):
                    scratch.remember(f"twice {name}", key)
                    self._has_duplicates = True
            if keeps_facts and table.as_of:
                scratch.add_records(own)

    def subjects(self, rejected: Envelope) -> set[tuple[str, str]]:
        """Whom it may be about. If it is too broken to tell, that may be anyone."""
        inspection, fed = self._readers.inspect(rejected), rejected.origin.tables(self._star)
        found = {(table, key or NAMELESS) for (table, key), _ in inspection.sightings()}
        if not (found and inspection.has_sure_keys):
            found |= {(table.table, NAMELESS) for table in fed}
        return {each for each in found if self._star.tables[each[0]] in fed}

    def unless_twice(self, reading: Reading) -> Decoded:
        """Each of the records that disagree is rejected, since nothing says which is right."""
        for record in reading.records if self._has_duplicates else ():
            table = self._star.tables[record.table]
            if (key := identity(table, record)) and self._scratch.has(f"twice {table.table}", key):
                return duplicate(table, record)
        return reading

    def extracts(self, load_id: int) -> list[Extract]:
        return [Extract(load_id, table, self.at) for table in self._tables]

    async def begin(self, connection: Connection, load_id: int) -> list[str]:
        """Stores its listing. Gives a complaint for each table of which it would end too much."""
        star, complaints = self._star, []
        if (frozen := await read_frozen_before(connection, star)) and self.at < frozen:
            raise StarfeedError(f"--at is before {frozen}, up to which `prune` has frozen history")
        for extract in self.extracts(load_id):
            table = extract.table
            await begin_extract(connection, star, extract, self._scratch.listed(table.table))
            alive = ending = 0
            async for page in compare(connection, star, extract):
                alive, ending = alive + page.alive, ending + page.ending
            if ending > max(_FEW, _SHARE * alive):
                complaints.append(f"{ending:,} of the {alive:,} in {table.table}")
        return complaints

    async def set_apart(
        self,
        connection: Connection,
        load_id: int,
        envelopes: Iterable[Envelope],
        rejects: Sequence[Reject],
    ) -> None:
        """Keys are read from the envelopes, since a reject's body may have been redacted."""
        if not rejects:
            return
        marks = {each.envelope.load_row: each.envelope.fingerprint for each in rejects}
        stored = await rejected_rows(connection, self._star, list(marks.values()))
        rows: list[Apart] = [
            (load_id, *stored.get(marks[row], (load_id, row)), table, key, False)
            for envelope in envelopes
            if (row := envelope.load_row) and row in marks
            for table, key in self.subjects(envelope)
        ]
        await list_apart(connection, self._star, rows)
