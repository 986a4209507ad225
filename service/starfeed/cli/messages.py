"""`messages list` and `show`."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

from starfeed.cli import options as flag
from starfeed.cli.database import for_reading
from starfeed.cli.envelopes import body_as_json, print_envelope
from starfeed.cli.options import configure, read_span
from starfeed.cli.output import print_json, print_table, warn
from starfeed.control.rejects import reject_of_message
from starfeed.errors import StarfeedError
from starfeed.model.envelope import Envelope
from starfeed.model.properties import as_stored
from starfeed.processes import complete
from starfeed.settings import MAX_KEY

app = typer.Typer(no_args_is_help=True, help="Look at kept messages.", rich_markup_mode=None)

_STATES = ("replayed", "retracted", "erased")


@app.command("list")
def list_(
    queue: flag.Queue = None,
    since: flag.Since = None,
    until: flag.Until = None,
    everything: flag.Unlimited = False,
    limit: flag.Limit = 100,
    as_json: flag.Json = False,
    database_url: flag.DatabaseUrl = None,
    model: flag.Model = None,
) -> None:
    """List kept messages by their time of receipt, newest first."""
    from starfeed.operations.messages import list_messages

    settings, star = configure(needs_hooks=False, database_url=database_url, model=model)
    span = read_span(star, queue, since, until)

    async def read() -> list[dict[str, Any]]:
        async with for_reading(settings, star) as (connection, _):
            return await list_messages(connection, star, span, None if everything else limit + 1)

    rows = complete(read())
    shown = rows if everything else rows[:limit]
    if as_json:
        print_json(shown)
    else:
        for row in shown:
            row["note"] = ", ".join([state for state in _STATES if row.pop(state)])
        print_table("Messages", shown)
    if len(shown) < len(rows):
        warn(flag.BEYOND_LIMIT)


@app.command()
def show(
    number: Annotated[int, Argument(metavar="NUMBER", min=1, max=MAX_KEY)],
    body: Annotated[bool, Option("--body", help="Write only the body's exact bytes.")] = False,
    as_json: flag.Json = False,
    database_url: flag.DatabaseUrl = None,
    model: flag.Model = None,
) -> None:
    """Show one kept message, with its properties and body."""
    from starfeed.operations.messages import find_message

    settings, star = configure(needs_hooks=False, database_url=database_url, model=model)

    async def read() -> tuple[dict[str, Any], Envelope]:
        async with for_reading(settings, star) as (connection, _):
            if found := await find_message(connection, star, number):
                return found
            if reject_id := await reject_of_message(connection, star, number):
                raise StarfeedError(f"that message was rejected; see `rejects show {reject_id}`")
            raise StarfeedError(f"message {number} is not kept; see `messages list`")

    fields, envelope = complete(read())
    fields["properties"] = as_stored(envelope.headers())
    if as_json:
        print_json(fields | body_as_json(envelope, settings))
    elif body and fields["erased"]:
        raise StarfeedError(f"message {number} was about an erased member, and has lost its body")
    else:
        print_envelope(envelope, None if body else fields, settings)
