"""For `--full`: compares the members that an extract lists with those that the dimension has."""

from collections.abc import AsyncIterator, Sequence

from starfeed.errors import StarfeedError
from starfeed.model.load_options import LoadOptions
from starfeed.model.records import Record, Subject, key_text
from starfeed.model.star import Dimension, Star
from starfeed.operations.backfill.scratch import Scratch
from starfeed.postgres.connection import Connection
from starfeed.star.loading import members_at

_PAGE = 2000


class SnapshotComparison:
    def __init__(self, dimensions: Sequence[Dimension], scratch: Scratch) -> None:
        self._dimensions, self._scratch = dimensions, scratch
        self._listed: set[str] = set()  # dimensions of which the extract has a member
        self._has_nameless = False  # a rejected row that could be any member's
        self.notes: list[str] = []

    def add(self, records: Sequence[Record], rejected: Sequence[Subject]) -> None:
        """A member whose row was rejected is in the extract, but the row says nothing more."""
        self._has_nameless |= any(member is None for _, member in rejected)
        for dimension in self._dimensions:
            table = dimension.table
            own = [record for record in records if record.table == table]
            unread = [member for name, member in rejected if member and name == table]
            self._scratch.remember(table, [*(record.business_key for record in own), *unread])
            self._scratch.remember(
                f"stay {table}", [*(r.business_key for r in own if r.deleted), *unread]
            )
            if own or unread:
                self._listed.add(table)

    async def differences(
        self, connection: Connection, star: Star, options: LoadOptions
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
        at, has = options.at or options.started_at, self._scratch.has
        for dimension in self._dimensions:
            table = dimension.table
            async for members in members_at(connection, star, dimension, at, _PAGE):
                changes = []
                for key, is_alive in members.items():
                    member = key_text(key)
                    if is_alive:
                        differs = not self._has_nameless and not has(table, member)
                    else:
                        differs = has(table, member) and not has(f"stay {table}", member)
                    if differs:
                        changes.append(Record(table, member, key, {}, at, deleted=is_alive))
                if changes:
                    yield changes
