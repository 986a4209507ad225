"""`erase`."""

from dataclasses import asdict

from starfeed.cli import options as flag
from starfeed.cli.database import for_reading
from starfeed.cli.options import complete, configure
from starfeed.cli.output import print_json, say, warn
from starfeed.model.keys import typed_key


def erase(
    dimension: flag.DimensionName,
    key: flag.MemberKey,
    as_json: flag.Json = False,
    database_url: flag.DatabaseUrl = None,
    model: flag.Model = None,
) -> None:
    """Blank one member's attribute values for good, those still to arrive too."""
    from starfeed.operations.erase import erase

    settings, star = configure(database_url=database_url, model=model)

    async def work() -> dict[str, int]:
        async with for_reading(settings, star) as (connection, stored):
            table = stored.dimension(dimension)
            member = typed_key(table, key)
            return asdict(await erase(connection, stored, settings, table, member, warn))

    counts = complete(work())
    if as_json:
        print_json(counts)
        return
    say("Erased: " + ", ".join(f"{name} {count:,}" for name, count in counts.items()) + ".")
    if not any(counts.values()):
        say("Nothing was stored under that key. Whatever arrives for it will be blanked.")
