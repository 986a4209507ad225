"""For `--full`: the members that an extract lists, against those that the dimension has."""

from collections.abc import AsyncIterator, Iterable, Sequence

from starfeed.control.loads import members_at
from starfeed.errors import StarfeedError
from starfeed.formats.load_options import Extract, implied
from starfeed.formats.xml.redaction import Body
from starfeed.model.records import Record, member_text
from starfeed.model.star import Dimension, Star
from starfeed.operations.backfill.scratch import Scratch
from starfeed.postgres.connection import Connection

_PAGE = 2000


class Roll:
    def __init__(self, dimensions: Sequence[Dimension], scratch: Scratch) -> None:
        self._dimensions, self._scratch = dimensions, scratch
        self._listed: set[str] = set()  # dimensions of which the extract has a member
        self._has_nameless = False  # a rejected row that could be any member's
        self.notes: list[str] = []

    def add(self, records: Sequence[Record], rejected: Iterable[Body]) -> None:
        """A member whose row was rejected is in the extract, but the row says nothing more."""
        mentions = [mention for body in rejected for mention in body.mentions()]
        self._has_nameless |= any(member is None for _, member in mentions)
        for dimension in self._dimensions:
            table = dimension.table
            own = [record for record in records if record.table == table]
            unread = [member for name, member in mentions if member and name == dimension.name]
            self._scratch.remember(table, [*(record.member for record in own), *unread])
            self._scratch.remember(
                f"stay {table}", [*(r.member for r in own if r.deleted), *unread]
            )
            if own or unread:
                self._listed.add(table)

    async def differences(
        self, connection: Connection, star: Star, extract: Extract
    ) -> AsyncIterator[list[Record]]:
        """An end for each member that the extract lacks, a return for each ended one it has."""
        for dimension in self._dimensions:
            if dimension.table not in self._listed:
                raise StarfeedError(
                    f"the extract has no {dimension.name}, and --full would end every member; "
                    "check the source"
                )
        if self._has_nameless:
            self.notes.append(
                "--full ended no member: a rejected row has no readable key, and could be any."
            )
        at, has = extract.at or extract.started_at, self._scratch.has
        for dimension in self._dimensions:
            table = dimension.table
            async for members in members_at(connection, star, dimension, at, _PAGE):
                changes = []
                for key, is_alive in members.items():
                    member = member_text(key)
                    if is_alive:
                        differs = not self._has_nameless and not has(table, member)
                    else:
                        differs = has(table, member) and not has(f"stay {table}", member)
                    if differs:
                        changes.append(implied(table, member, key, at, deleted=is_alive))
                if changes:
                    yield changes
