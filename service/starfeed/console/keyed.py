"""The pages that find one member or fact, and show why its rows say what they do."""

from contextlib import suppress
from http import HTTPStatus

from starfeed.console import remedies, timeline
from starfeed.console.request import ROWS, Context, KeyFormError, PageError, Request
from starfeed.errors import ConfigError
from starfeed.model.keys import typed_key
from starfeed.model.records import Key, key_of, key_text
from starfeed.model.star import Dimension, Fact, Table
from starfeed.operations.history import is_known, read_history
from starfeed.operations.lineage import Page, lacked_by, retractions_of, rows_where
from starfeed.operations.search import find_members, latest_versions
from starfeed.settings import MAX_KEY


async def search(request: Request) -> Context:
    if not (text := request.text("text").strip()):
        return {"dimension": None}
    connection, star = request.connection, request.star
    dimension, column = request.table(), request.text("column")
    if not isinstance(dimension, Dimension) or column not in ("", *dimension.fields):
        raise PageError(HTTPStatus.BAD_REQUEST, f"{dimension.table} has no such column to search")
    names = [column] if column else list(dimension.fields)
    before = request.number("before", MAX_KEY)
    keys, older = await find_members(connection, star, dimension, names, text, ROWS, before)
    if dimension.key[0] in names:
        with suppress(ConfigError):
            exact = typed_key(dimension, [text])
            keys = [exact] * (before == MAX_KEY) + [key for key in keys if key != exact]
    members = await latest_versions(connection, star, dimension, keys)
    return {"dimension": dimension, "members": members, "older": older}


async def member(request: Request) -> Context:
    if not isinstance(dimension := request.table(), Dimension):
        raise PageError(HTTPStatus.NOT_FOUND, f"{dimension.table} is no dimension")
    context = await _story(request, dimension, "member")
    history, skip = context["history"], request.number("skip")
    if request.text("version") and not request.text("skip"):
        surrogates = [row[dimension.surrogate] for row in reversed(history["versions"])]
        with suppress(ValueError):  # It was removed a moment ago.
            place = surrogates.index(request.number("version"))
            skip = place - place % timeline.VERSIONS
    skip_changes = request.number("skip_changes")
    return (
        context
        | timeline.lay_out(dimension, history, skip, skip_changes)
        | {"skip": skip, "next_skip": skip + timeline.VERSIONS}
        | {"next_skip_changes": skip_changes + timeline.CHANGES}
    )


async def fact(request: Request) -> Context:
    if not isinstance(table := request.table(), Fact):
        raise PageError(HTTPStatus.NOT_FOUND, f"{table.table} is no fact table")
    context = await _story(request, table, "fact")
    history, text = context["history"], key_text(context["key"])
    lacked = await lacked_by(request.connection, request.star, table, [text])
    return context | {
        "lacking": lacked.get(text),
        "rows": history["rows"][request.number("skip") :][: ROWS + 1],
        "changes": history["changes"][::-1][request.number("skip_changes") :][: ROWS + 1],
    }


async def _story(request: Request, table: Table, what: str) -> Context:
    connection, star, key = request.connection, request.star, await _key(request, table, what)
    history = await read_history(connection, star, table, key)
    if not is_known(history):
        raise KeyFormError(HTTPStatus.NOT_FOUND, f"{table.name} has no {what} with that key")
    undoing = remedies.undoing(await retractions_of(connection, star, table, key_text(key)))
    return {
        "table": table,
        "key": key,
        "history": history,
        "remedies": undoing + remedies.for_key(table, key, history),
    }


async def _key(request: Request, table: Table, what: str) -> Key:
    """A link has the canonical key, or a version's. A form has the parts, as a message would."""
    if isinstance(table, Dimension) and request.text("version"):
        asked = table, table.surrogate, request.number("version"), Page(0, 1)
        for row in await rows_where(request.connection, request.star, *asked):
            if None not in (key := tuple(row[name] for name in table.key)):
                return key
        raise PageError(HTTPStatus.NOT_FOUND, f"{table.name} has no such version now")
    try:
        if text := request.text(what):
            return key_of(table, text)
        return typed_key(table, request.query.get("key", []))
    except ConfigError as error:
        raise KeyFormError(HTTPStatus.BAD_REQUEST, str(error)) from None
    except (ValueError, TypeError, AttributeError):
        raise KeyFormError(HTTPStatus.BAD_REQUEST, f"that is no key of {table.name}") from None
