"""What each page reads. A page's template has its name."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from starfeed.console import charts, timeline
from starfeed.console.status import gather_status
from starfeed.control.rejects import Selection, list_rejects, read_rejects
from starfeed.errors import ConfigError
from starfeed.formats.body.packing import readable
from starfeed.model.keys import typed_key
from starfeed.model.records import Key, key_of, key_text
from starfeed.model.star import Dimension, Star
from starfeed.operations.history import is_known, read_history
from starfeed.operations.status import find_versions, list_batches
from starfeed.postgres.connection import Connection
from starfeed.settings import MAX_KEY, Settings

ROWS = 50
_UNPACKED_BYTES = 16 * 2**20
_BODY_BYTES = 64 * 1024

Context = dict[str, Any]


class PageError(Exception):
    def __init__(self, status: HTTPStatus, explanation: str) -> None:
        super().__init__(explanation)
        self.status = status


@dataclass(frozen=True)
class Request:
    connection: Connection
    star: Star
    settings: Settings
    query: dict[str, list[str]]

    def text(self, name: str) -> str:
        return self.query.get(name, [""])[0]

    def number(self, name: str, default: int = 0) -> int:
        text = self.text(name) or str(default)
        if not (text.isdecimal() and len(text) < 20 and int(text) <= MAX_KEY):
            raise PageError(HTTPStatus.BAD_REQUEST, f"{name} must be a whole number")
        return int(text)

    def dimension(self) -> Dimension:
        try:
            return self.star.dimension(self.text("dimension"))
        except ConfigError as error:
            raise PageError(HTTPStatus.NOT_FOUND, str(error)) from None


def _paged(rows: list[Context], key: str) -> Context:
    return {"rows": rows[:ROWS], "older": rows[ROWS - 1][key] if len(rows) > ROWS else None}


async def overview(request: Request) -> Context:
    window = request.text("window") or "5m"
    if window not in charts.WINDOWS:
        raise PageError(HTTPStatus.BAD_REQUEST, f"the windows are {', '.join(charts.WINDOWS)}")
    connection, star = request.connection, request.star
    status = await gather_status(connection, star, request.settings)
    trend = await charts.read_trend(connection, star, status["at"], charts.WINDOWS[window])
    return status | {
        "window": window,
        "windows": charts.WINDOWS,
        "throughput": charts.throughput(trend),
        "freshness": charts.freshness(trend),
    }


async def batches(request: Request) -> Context:
    before, source = request.number("before", MAX_KEY), request.text("source")
    rows = await list_batches(request.connection, request.star, ROWS + 1, before, source)
    return _paged(rows, "batch_id")


async def batch(request: Request) -> Context:
    wanted = request.number("id")
    rows = await list_batches(request.connection, request.star, 1, min(wanted + 1, MAX_KEY))
    if not rows or rows[0]["batch_id"] != wanted:
        raise PageError(HTTPStatus.NOT_FOUND, "there is no batch with that id")
    return {"batch": rows[0]}


async def rejects(request: Request) -> Context:
    selection = Selection(
        queue=request.text("queue") or None, reason=request.text("reason") or None
    )
    before = request.number("before", MAX_KEY)
    rows = await list_rejects(request.connection, request.star, selection, ROWS + 1, before)
    return _paged(rows, "reject_id")


async def reject(request: Request) -> Context:
    selection = Selection(ids=[request.number("id")])
    pages = [page async for page in read_rejects(request.connection, request.star, selection)]
    if not pages:
        raise PageError(HTTPStatus.NOT_FOUND, "no such reject is open; it may have been replayed")
    found = pages[0][0]
    shown = readable(found.envelope, _UNPACKED_BYTES)
    return {
        "reject": found.described() | {"body": found.body},
        "body": shown[:_BODY_BYTES].decode(errors="backslashreplace"),
        "left_out": max(0, len(shown) - _BODY_BYTES),
    }


async def search(request: Request) -> Context:
    if not (text := request.text("text").strip()):
        return {"dimension": None}
    dimension, column = request.dimension(), request.text("column")
    if column not in dimension.fields:
        raise PageError(HTTPStatus.BAD_REQUEST, f"{dimension.table} has no such column")
    before = request.number("before", MAX_KEY)
    rows, older = await find_versions(
        request.connection, request.star, dimension, column, text, ROWS, before
    )
    found = [(key_text(tuple(row[name] for name in dimension.key)), row) for row in rows]
    return {"dimension": dimension, "found": found, "older": older}


async def member(request: Request) -> Context:
    dimension = request.dimension()
    key = _key(request, dimension)
    history = await read_history(request.connection, request.star, dimension, key)
    if not is_known(history):
        raise PageError(HTTPStatus.NOT_FOUND, f"{dimension.name} has no member with that key")
    skip, skip_changes = request.number("skip"), request.number("skip_changes")
    return timeline.lay_out(dimension, history, skip, skip_changes) | {
        "dimension": dimension,
        "history": history,
        "next_skip": skip + timeline.VERSIONS,
        "next_skip_changes": skip_changes + timeline.CHANGES,
    }


def _key(request: Request, dimension: Dimension) -> Key:
    """A link has the canonical key. A form has its parts, in the model's own formats."""
    try:
        if text := request.text("member"):
            return key_of(dimension, text)
        return typed_key(dimension, request.query.get("key", []))
    except ConfigError as error:
        raise PageError(HTTPStatus.BAD_REQUEST, str(error)) from None
    except (ValueError, TypeError, AttributeError):
        raise PageError(HTTPStatus.BAD_REQUEST, f"that is no key of {dimension.name}") from None


PAGES: dict[str, Callable[[Request], Awaitable[Context]]] = {"/": overview} | {
    f"/{page.__name__}": page for page in (batches, batch, rejects, reject, search, member)
}
