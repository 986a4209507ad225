"""What each page reads. A page's template has its name."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus

from starfeed.console import charts, keyed, remedies
from starfeed.console.request import ROWS, Context, PageError, Request
from starfeed.console.status import gather_status, warnings
from starfeed.control.incomplete import count_waiting
from starfeed.control.rejects import Selection, list_rejects, read_rejects, reject_of_message
from starfeed.control.retractions import list_retractions
from starfeed.formats.body.packing import readable
from starfeed.model.envelope import MESSAGES_A_BATCH, Envelope
from starfeed.model.properties import as_stored
from starfeed.model.star import Dimension, Fact
from starfeed.operations import lineage
from starfeed.operations.messages import find_message
from starfeed.operations.status import inferred_members, list_batches
from starfeed.settings import MAX_KEY

_UNPACKED_BYTES = 16 * 2**20
_BODY_BYTES = 64 * 1024


def _paged(rows: list[Context], key: str) -> Context:
    return {"rows": rows[:ROWS], "older": rows[ROWS - 1][key] if len(rows) > ROWS else None}


def _body(envelope: Envelope) -> Context:
    shown = readable(envelope, _UNPACKED_BYTES)
    return {
        "bytes": len(bytes(envelope.body)),
        "text": shown[:_BODY_BYTES].decode(errors="backslashreplace"),
        "left_out": max(0, len(shown) - _BODY_BYTES),
    }


async def overview(request: Request) -> Context:
    window = request.text("window") or "5m"
    if window not in charts.WINDOWS:
        raise PageError(HTTPStatus.BAD_REQUEST, f"the windows are {', '.join(charts.WINDOWS)}")
    connection, star = request.connection, request.star
    status = await gather_status(connection, star, request.settings)
    trend = await charts.read_trend(connection, star, status["at"], charts.WINDOWS[window])
    return status | {
        "warnings": warnings(status),
        "window": window,
        "windows": charts.WINDOWS,
        "throughput": charts.throughput(trend),
        "freshness": charts.freshness(trend),
    }


async def batches(request: Request) -> Context:
    before, source = request.number("before", MAX_KEY), request.text("source")
    found = await list_batches(request.connection, request.star, ROWS + 1, before, source)
    return _paged(found, "batch_id")


async def batch(request: Request) -> Context:
    connection, star, wanted = request.connection, request.star, request.number("id")
    found = await list_batches(connection, star, 1, min(wanted + 1, MAX_KEY))
    if not found or found[0]["batch_id"] != wanted:
        raise PageError(HTTPStatus.NOT_FOUND, "there is no batch with that id")
    records = await lineage.records_of_batch(connection, star, wanted, request.page())
    return {
        "batch": found[0],
        "records": records,
        "removed": await lineage.removed_by(connection, star, wanted, request.page("skip_removed")),
        "rejects": await list_rejects(connection, star, Selection(batch_id=wanted), ROWS + 1),
        "remedies": remedies.for_batch(found[0], records),
    }


async def message(request: Request) -> Context:
    connection, star, number = request.connection, request.star, request.number("number")
    kept, envelope = await find_message(connection, star, number) or (None, None)
    records = await lineage.records_of_message(connection, star, number, request.page())
    reject_id = None if kept else await reject_of_message(connection, star, number)
    if not (kept or records or reject_id):
        raise PageError(HTTPStatus.NOT_FOUND, "no message with that number is kept")
    return {
        "number": number,
        "batch_id": number // MESSAGES_A_BATCH,
        "kept": kept,
        "reject_id": reject_id,
        "body": envelope and _body(envelope),
        "properties": envelope and as_stored(envelope.headers()),
        "records": records,
        "remedies": remedies.for_message(number, kept, records),
    }


async def rows(request: Request) -> Context:
    """Those that a batch wrote last, or that point at one version."""
    table, column = request.table(), request.text("column")
    if column not in ("updated_batch_id", *(each.column for each in table.references)):
        raise PageError(HTTPStatus.BAD_REQUEST, f"{table.table} isn't listed by that column")
    value, page = request.number("value"), request.page()
    found = await lineage.rows_where(request.connection, request.star, table, column, value, page)
    return {"table": table, "column": column, "value": value, "rows": found}


async def rejects(request: Request) -> Context:
    selection = Selection(
        queue=request.text("queue") or None,
        reason=request.text("reason").strip() or None,
        batch_id=request.number("batch") or None,
    )
    before = request.number("before", MAX_KEY)
    found = await list_rejects(request.connection, request.star, selection, ROWS + 1, before)
    return _paged(found, "reject_id")


async def reject(request: Request) -> Context:
    selection = Selection(ids=[request.number("id")])
    pages = [page async for page in read_rejects(request.connection, request.star, selection)]
    if not pages:
        raise PageError(HTTPStatus.NOT_FOUND, "no such reject is open; it may have been replayed")
    found = pages[0][0]
    return {
        "reject": found.described(),
        "body": _body(found.envelope),
        "remedies": remedies.for_reject(found),
    }


async def waiting(request: Request) -> Context:
    connection, star, page = request.connection, request.star, request.page()
    counts = await inferred_members(connection, star) | await count_waiting(connection, star)
    longest = max(star.tables, key=lambda name: counts.get(name) or 0)
    table = request.table() if request.text("table") else star.tables[longest]
    found: object
    if isinstance(table, Dimension):
        found = await lineage.rows_where(connection, star, table, "is_inferred", True, page)
    else:
        assert isinstance(table, Fact)
        found = list((await lineage.waiting_facts(connection, star, table, page)).items())
    return {"counts": counts, "table": table, "rows": found, "remedies": [remedies.loading(table)]}


async def retractions(request: Request) -> Context:
    before = request.number("before", MAX_KEY)
    found = await list_retractions(request.connection, request.star, ROWS + 1, before)
    return _paged(found, "retraction_id")


_LISTS = (batches, rejects, rows, waiting, retractions, keyed.search)
_SINGLES = (batch, reject, message, keyed.member, keyed.fact)
PAGES: dict[str, Callable[[Request], Awaitable[Context]]] = {"/": overview} | {
    f"/{page.__name__}": page for page in (*_LISTS, *_SINGLES)
}
