"""Commands that read the warehouse."""

from typing import Any

import typer

from starfeed.cli import options as flag
from starfeed.cli.database import for_reading
from starfeed.cli.options import complete, configure
from starfeed.cli.output import cell, print_json, print_table, say
from starfeed.errors import StarfeedError
from starfeed.model.records import typed_key
from starfeed.warehouse import verify as checks
from starfeed.warehouse.history import read_history


def verify(
    as_json: flag.Json = False, database_url: flag.DatabaseUrl = None, model: flag.Model = None
) -> None:
    """Check the tables against the change log and each other. Exits 1 if a rule is broken."""
    settings, star = configure(database_url=database_url, model=model)

    async def check() -> checks.Verdict:
        async with for_reading(settings, star) as (connection, stored):
            return await checks.verify(connection, stored)

    verdict = complete(check())
    broken = [{"table": t, "rule": rule, "rows": n} for (t, rule), n in verdict.broken.items()]
    if as_json:
        report = {"ok": not broken, "rows": verdict.rows, "broken": broken}
        print_json(report | {"findings": verdict.findings})
    elif broken:
        print_table("Rows", verdict.findings)
        print_table("Broken rules", broken)
    else:
        counts = ", ".join(f"{table} ({count:,} rows)" for table, count in verdict.rows.items())
        say(f"Every rule holds in {counts}.")
    raise typer.Exit(1 if broken else 0)


def history(
    dimension: flag.DimensionName,
    key: flag.MemberKey,
    as_json: flag.Json = False,
    database_url: flag.DatabaseUrl = None,
    model: flag.Model = None,
) -> None:
    """Show one member's versions, and the changes behind them."""
    settings, star = configure(database_url=database_url, model=model)

    async def read() -> dict[str, Any]:
        async with for_reading(settings, star) as (connection, stored):
            table = stored.dimension(dimension)
            return await read_history(connection, stored, table, typed_key(stored, table, key))

    found = complete(read())
    if not (found["versions"] or found["changes"] or found["erased_at"]):
        raise StarfeedError(f"{found['dimension']} has no member with that key")
    if as_json:
        print_json(found)
        return
    if found["erased_at"]:
        say(f"Erased at {cell(found['erased_at'])}.")
    print_table("Versions", found["versions"])
    changes = [
        {f"({name})": value for name, value in change.items() if name != "values" and value}
        | {name: "NULL" if value is None else value for name, value in change["values"].items()}
        for change in found["changes"]
    ]
    print_table("Changes", changes)
    print_table("Facts", found["facts"])
