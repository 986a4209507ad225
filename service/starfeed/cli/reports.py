"""Commands that read the warehouse."""

from collections.abc import Iterator
from typing import Any

import typer

from starfeed.cli import options as flag
from starfeed.cli.database import for_reading
from starfeed.cli.options import complete, configure
from starfeed.cli.output import cell, print_json, print_table, say
from starfeed.errors import StarfeedError
from starfeed.model.keys import typed_key
from starfeed.operations.history import is_known, read_history
from starfeed.operations.verify import rules as checks
from starfeed.operations.verify.verdict import Verdict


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


def status(
    as_json: flag.Json = False,
    database_url: flag.DatabaseUrl = None,
    amqp_url: flag.AmqpUrl = None,
    model: flag.Model = None,
) -> None:
    """Show queue depths, freshness, recent batches, rejects, inferred members and waiting facts."""
    from starfeed.console.display import ago, duration
    from starfeed.console.status import gather_status, warnings

    settings, star = configure(
        needs_hooks=False, database_url=database_url, amqp_url=amqp_url, model=model
    )

    async def read() -> dict[str, Any]:
        async with for_reading(settings, star) as (connection, stored):
            return await gather_status(connection, stored, settings)

    found = complete(read())
    if as_json:
        print_json(found)
        return
    for warning in warnings(found):
        say(warning)
        say()
    queues = [
        {name: queue[name] for name in ("queue", "waiting", "consumers", "rejects")}
        | {"last commit": ago(queue["last_commit"], found["at"])}
        | {"caught up": ago(queue["caught_up_at"], found["at"])}
        | ({"note": "not declared"} if queue["declared"] is False else {})
        | ({"note": f"stalled, {stall['in_hand']:,} in hand"} if stall else {})
        for queue in found["queues"]
        for stall in [queue["stalled"]]
    ]
    print_table("Queues", queues)
    batches = [
        {"batch": batch["batch_id"], "finished": batch["finished_at"].replace(microsecond=0)}
        | {name: batch[name] for name in ("source", "messages", "repeats", "rejects")}
        | {"took": duration(batch["seconds"])}
        for batch in found["batches"]
    ]
    print_table("Recent batches", batches)
    rejects = [
        {name: reject[name] for name in ("reject_id", "queue", "reason")}
        for reject in found["latest_rejects"]
    ]
    print_table(f"Latest rejects, of {found['rejects']:,} open" if rejects else "Rejects", rejects)
    inferred = [{"table": table, "members": n} for table, n in found["inferred"].items() if n]
    print_table("Inferred members", inferred)
    if waiting := [
        {"table": table, "facts": n} for table, n in found["waiting_facts"].items() if n
    ]:
        print_table("Waiting facts", waiting)
    print_table("Unread elements", found["unread"])
