"""`history`."""

from collections.abc import Iterator
from typing import Any

from starfeed.cli import options as flag
from starfeed.cli.database import for_reading
from starfeed.cli.options import configure
from starfeed.cli.output import cell, print_json, print_table, say
from starfeed.errors import StarfeedError
from starfeed.model.keys import typed_key
from starfeed.operations.history import is_known, read_history
from starfeed.processes import complete


def history(
    table: flag.TableName,
    key: flag.MemberKey,
    as_json: flag.Json = False,
    database_url: flag.DatabaseUrl = None,
    model: flag.Model = None,
) -> None:
    """Show one member's versions or one fact's rows, and the records and messages behind them."""
    settings, star = configure(needs_hooks=False, database_url=database_url, model=model)

    async def read() -> dict[str, Any]:
        async with for_reading(settings, star) as (connection, stored):
            own = stored.table(table)
            story = await read_history(connection, stored, own, typed_key(own, key))
            if not is_known(story):
                what = "fact" if own.as_of else "member"
                raise StarfeedError(f"{own.name} has no {what} with that key")
            return story

    found = complete(read())
    if as_json:
        print_json(found)
        return
    if found.get("erased_at"):
        say(f"Erased at {cell(found['erased_at'])}.")
    rows = "rows" if "rows" in found else "versions"
    print_table(rows.title(), found[rows])
    print_table("Changes", _lines_of(found["changes"]))
    if found["retracted"]:
        print_table("Retracted", _lines_of(found["retracted"]))
    if "facts" in found:
        print_table("Facts", found["facts"])


def _lines_of(changes: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A table's row for each change, and one more for each of its lines but the first."""
    for change in changes:
        values, lines = change.pop("values"), list(change.pop("lines", ()))
        lines += [each | {"(deleted)": True} for each in change.pop("removed_lines", ())]
        first = {f"({name})": value for name, value in change.items() if value} | values
        for row in [first | lines[0], *lines[1:]] if lines else [first]:
            yield {name: "NULL" if value is None else value for name, value in row.items()}
