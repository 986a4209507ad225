"""The console's server: who may ask, and how each answer is made."""

import asyncio
import ipaddress
import re
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib.resources import files
from urllib.parse import parse_qs, urlencode

import jinja2
import structlog
from aiohttp import web

from starfeed.console import display, links, remedies
from starfeed.console.pages import PAGES
from starfeed.console.request import ROWS, Context, KeyFormError, PageError, Request
from starfeed.control.stored import read_star
from starfeed.errors import StarfeedError
from starfeed.model.records import ACTIONS
from starfeed.model.star import Star
from starfeed.operations.status import read_only
from starfeed.settings import Address, Settings
from starfeed.telemetry.http import binding, family, url_of
from starfeed.telemetry.logs import whereabouts

log = structlog.get_logger()

# However many tabs are open, the workers must still find connections to the database.
_SESSIONS = 4
_WAIT_SECONDS = 10
# A link holds a member's whole key, percent-encoded.
_LINE_BYTES = 2**16

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Allow": "GET",
}


@asynccontextmanager
async def serve_console(address: Address, settings: Settings, star: Star) -> AsyncIterator[str]:
    """Gives the console's URL."""
    server = web.Server(
        _Console(address.host, settings, star).answer,
        access_log=None,  # A request line may hold a member's key.
        keepalive_timeout=_WAIT_SECONDS,
        max_line_size=_LINE_BYTES,
    )
    with binding(address, "--address"):
        listener = socket.create_server(address, family=family(address))
    runner = web.ServerRunner(server, shutdown_timeout=1)
    with listener:
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield url_of(address, listener)
        finally:
            await runner.cleanup()


def is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host, None)
    except (OSError, UnicodeError):
        return True  # Listening there fails next, and says so.
    return any(ipaddress.ip_address(each[4][0]).is_loopback for each in found)


class _Console:
    def __init__(self, host: str, settings: Settings, star: Star) -> None:
        self.settings, self.database_url, self.star = settings, settings.database, star
        # A web site can point its own name at 127.0.0.1 and then read what is served there.
        names = {"localhost", "127.0.0.1", "::1", host.lower()}
        self.hosts = names if is_loopback(host) else None
        self.sessions = asyncio.Semaphore(_SESSIONS)
        self.style = files("starfeed.console").joinpath("style.css").read_text(encoding="utf-8")
        self.templates = jinja2.Environment(
            loader=jinja2.PackageLoader("starfeed.console"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        for spell in (display.number, display.duration, display.moment, display.visible):
            self.templates.filters[spell.__name__] = spell
        self.templates.globals.update(
            ago=display.ago, links=links, retract_at=remedies.retract_at, ACTIONS=ACTIONS, ROWS=ROWS
        )

    async def answer(self, request: web.BaseRequest) -> web.Response:
        status, kind = HTTPStatus.OK, "text/html"
        query = parse_qs(request.rel_url.raw_query_string, keep_blank_values=True)

        def failure(status: HTTPStatus, explanation: str, page: str = "error") -> str:
            context = {"status": status, "explanation": explanation, "dimension": None}
            return self._render(page, context, request.rel_url.raw_path, query)

        try:
            self._admit(request)
            if request.path == "/style.css":
                kind, text = "text/css", self.style
            else:
                text = await self._page(request.path, query)
        except KeyFormError as error:
            text = failure(status := error.status, str(error), "search")
        except PageError as error:
            text = failure(status := error.status, str(error))
        except StarfeedError as error:
            text = failure(status := HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        except Exception as error:
            # Its message could quote a member's values.
            log.error("failed", **whereabouts(error))
            text = failure(status := HTTPStatus.INTERNAL_SERVER_ERROR, "the log says where")
        return web.Response(status=status, headers=_HEADERS, content_type=kind, text=text)

    def _admit(self, request: web.BaseRequest) -> None:
        # Any port will do, since a tunnel has its own.
        host = re.sub(r":\d*$", "", request.headers.get("Host", "")).strip("[]").lower()
        if self.hosts and host not in self.hosts:
            raise PageError(HTTPStatus.MISDIRECTED_REQUEST, "open the console as localhost")
        if request.method != "GET":
            raise PageError(HTTPStatus.METHOD_NOT_ALLOWED, "the console only reads")

    async def _page(self, path: str, query: dict[str, list[str]]) -> str:
        if path not in PAGES:
            raise PageError(HTTPStatus.NOT_FOUND, "there is no such page")
        if any("\0" in value for values in query.values() for value in values):
            raise PageError(HTTPStatus.BAD_REQUEST, "no stored value holds a NUL")
        try:
            await asyncio.wait_for(self.sessions.acquire(), _WAIT_SECONDS)
        except TimeoutError:
            raise StarfeedError("the console is busy with other pages; try again") from None
        try:
            async with read_only(self.database_url) as connection:
                stored = await read_star(connection, self.star)
                # Decoders are cached for each Star, so one is kept until the model changes.
                if stored.hash != self.star.hash:
                    self.star = stored
                context = await PAGES[path](Request(connection, self.star, self.settings, query))
        finally:
            self.sessions.release()
        return self._render(PAGES[path].__name__, context, path, query)

    def _render(self, page: str, context: Context, path: str, query: dict[str, list[str]]) -> str:
        def asked(name: str, number: int = 0) -> str:
            return "".join(query.get(name, [])[number : number + 1])

        def link(**changed: object) -> str:
            """This page, with some of its parameters changed, or dropped by None."""
            kept = {name: value for name, value in (query | changed).items() if value is not None}
            return f"?{urlencode(kept, doseq=True)}"

        root = "../" * (path.count("/") - 1) or "./"  # A mistyped address may be further down.
        common = {"page": page, "root": root, "star": self.star, "asked": asked, "link": link}
        return self.templates.get_template(f"{page}.html").render(context | common)
