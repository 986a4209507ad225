"""`status`."""

from typing import Any

from starfeed.cli import options as flag
from starfeed.cli.database import for_reading
from starfeed.cli.options import configure
from starfeed.cli.output import print_json, print_table, say
from starfeed.processes import complete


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
