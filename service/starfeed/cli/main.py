"""The `starfeed` command. Each command imports what it needs as it runs, to start quickly."""

import logging
import sys
from importlib.metadata import version
from io import TextIOWrapper
from typing import Annotated

import typer

from starfeed.cli import (
    check,
    console,
    demo,
    erase,
    history,
    load,
    mend,
    messages,
    migrate,
    model,
    publish,
    rejects,
    status,
    verify,
    worker,
)
from starfeed.errors import StarfeedError
from starfeed.model.text import printable

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (
    demo.demo,
    worker.run,
    migrate.migrate,
    publish.publish,
    model.init,
    check.check,
    load.load,
    verify.verify,
    history.history,
    status.status,
    console.console,
    mend.reprocess,
    mend.retract,
    mend.prune,
    erase.erase,
):
    app.command()(command)
app.add_typer(rejects.app, name="rejects")
app.add_typer(messages.app, name="messages")


def _version(wanted: bool) -> None:
    if wanted:
        print(f"starfeed {version('starfeed')}")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Keep a PostgreSQL star schema up to date from XML and JSON messages on RabbitMQ."""


def main() -> None:
    # The libraries' own lines can quote bodies. What matters in them arrives as an exception.
    logging.getLogger().addHandler(logging.NullHandler())
    if isinstance(sys.stdout, TextIOWrapper):  # A terminal's charset may lack a value's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="starfeed")
    except StarfeedError as error:
        print(f"starfeed: {printable(' '.join(str(error).split()))}", file=sys.stderr)
        sys.exit(error.exit_code)
