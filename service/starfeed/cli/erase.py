"""`erase`."""

from dataclasses import asdict
from typing import Annotated, Any

from typer import Option

from starfeed.cli import options as flag
from starfeed.cli.database import for_reading
from starfeed.cli.options import configure
from starfeed.cli.output import print_json, say, warn
from starfeed.model.keys import typed_key
from starfeed.processes import complete

_CHANGED = ("versions", "changes", "facts", "messages", "rejects")


def erase(
    dimension: flag.DimensionName,
    key: flag.MemberKey,
    unseen: Annotated[bool, Option("--unseen", help="Even if the key was never seen.")] = False,
    dry_run: flag.DryRun = False,
    as_json: flag.Json = False,
    database_url: flag.DatabaseUrl = None,
    model: flag.Model = None,
) -> None:
    """Blank one member's values for good, in its facts and messages and those still to arrive."""
    from starfeed.operations.erase import erase

    settings, star = configure(database_url=database_url, model=model)

    async def work() -> dict[str, Any]:
        async with for_reading(settings, star) as (connection, stored):
            table = stored.dimension(dimension)
            member = typed_key(table, key)
            return asdict(
                await erase(connection, stored, settings, table, member, warn, unseen, dry_run)
            )

    erasure = complete(work())
    if as_json:
        print_json(erasure | {"dry_run": dry_run})
        return
    counts = ", ".join(f"{name} {erasure[name]:,}" for name in _CHANGED)
    say(f"Would erase: {counts}." if dry_run else f"Erased: {counts}.")
    say("What remains: its business key.")
    if columns := erasure["remaining_columns"]:
        say(f"These text columns are not personal, and stay: {', '.join(columns)}.")
    if count := erasure["unreadable_messages"]:
        say(f"Messages and rejects that show no readable key, and stay: {count:,}.")
