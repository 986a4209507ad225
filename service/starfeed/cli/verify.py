"""`verify`."""

import typer

from starfeed.cli import options as flag
from starfeed.cli.database import for_reading
from starfeed.cli.options import configure
from starfeed.cli.output import print_json, print_table, say
from starfeed.operations.verify import rules as checks
from starfeed.operations.verify.verdict import Verdict
from starfeed.processes import complete


def verify(
    as_json: flag.Json = False, database_url: flag.DatabaseUrl = None, model: flag.Model = None
) -> None:
    """Check the tables against the change log and each other. Exits 1 if a rule is broken."""
    settings, star = configure(needs_hooks=False, database_url=database_url, model=model)

    async def check() -> Verdict:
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
