"""The console as a WSGI application: who may ask, and how each answer is made."""

import asyncio
import ipaddress
import re
import socket
import threading
from contextlib import AbstractContextManager
from http import HTTPStatus
from importlib.resources import files
from urllib.parse import parse_qs, urlencode
from wsgiref.types import StartResponse, WSGIEnvironment

import jinja2
import structlog

from starfeed.console import spelling
from starfeed.console.pages import PAGES, PageError, Request
from starfeed.control.stored import read_star
from starfeed.errors import StarfeedError
from starfeed.model.star import Star
from starfeed.operations.status import read_only
from starfeed.settings import Address, Settings
from starfeed.telemetry.http import serving
from starfeed.telemetry.logs import whereabouts

log = structlog.get_logger()

# However many tabs are open, the workers must still find connections to the database.
_SESSIONS = 4
_WAIT_SECONDS = 10

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Allow": "GET",
}


def serve_console(address: Address, settings: Settings, star: Star) -> AbstractContextManager[str]:
    """Gives the console's URL."""
    return serving(address, _Console(address.host, settings, star), "--address")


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
        self.sessions = threading.Semaphore(_SESSIONS)
        self.style = files("starfeed.console").joinpath("style.css").read_text(encoding="utf-8")
        self.templates = jinja2.Environment(
            loader=jinja2.PackageLoader("starfeed.console"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        for spell in (spelling.number, spelling.duration, spelling.moment, spelling.visible):
            self.templates.filters[spell.__name__] = spell

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        status, kind = HTTPStatus.OK, "text/html"
        try:
            self._admit(environ)
            if environ["PATH_INFO"] == "/style.css":
                kind, text = "text/css", self.style
            else:
                text = self._page(environ["PATH_INFO"], environ["QUERY_STRING"])
        except PageError as error:
            status, text = self._error(error.status, str(error))
        except StarfeedError as error:
            status, text = self._error(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        except Exception as error:
            # Its message could quote a member's values.
            log.error("failed", **whereabouts(error))
            status, text = self._error(HTTPStatus.INTERNAL_SERVER_ERROR, "the log says where")
        headers = _HEADERS | {"Content-Type": f"{kind}; charset=utf-8"}
        start_response(f"{status.value} {status.phrase}", list(headers.items()))
        return [text.encode()]

    def _admit(self, environ: WSGIEnvironment) -> None:
        # Any port will do, since a tunnel has its own.
        host = re.sub(r":\d*$", "", environ.get("HTTP_HOST", "")).strip("[]").lower()
        if self.hosts and host not in self.hosts:
            raise PageError(HTTPStatus.MISDIRECTED_REQUEST, "open the console as localhost")
        if environ["REQUEST_METHOD"] != "GET":
            raise PageError(HTTPStatus.METHOD_NOT_ALLOWED, "the console only reads")

    def _page(self, path: str, query_string: str) -> str:
        if path not in PAGES:
            raise PageError(HTTPStatus.NOT_FOUND, "there is no such page")
        query = parse_qs(query_string, keep_blank_values=True)
        if any("\0" in value for values in query.values() for value in values):
            raise PageError(HTTPStatus.BAD_REQUEST, "no stored value holds a NUL")
        if not self.sessions.acquire(timeout=_WAIT_SECONDS):
            raise StarfeedError("the console is busy with other pages; try again")
        try:
            return asyncio.run(self._render(path, query))
        finally:
            self.sessions.release()

    async def _render(self, path: str, query: dict[str, list[str]]) -> str:
        async with read_only(self.database_url) as connection:
            stored = await read_star(connection, self.star)
            # Decoders are cached for each Star, so one is kept until the model changes.
            if stored.hash != self.star.hash:
                self.star = stored
            request = Request(connection, self.star, self.settings, query)
            context = await PAGES[path](request)

        def link(**changed: object) -> str:
            """This page, with some of its parameters changed, or dropped by None."""
            kept = {name: value for name, value in (query | changed).items() if value is not None}
            return f"?{urlencode(kept, doseq=True)}"

        name = PAGES[path].__name__
        template = self.templates.get_template(f"{name}.html")
        return template.render(context, page=name, star=request.star, asked=request.text, link=link)

    def _error(self, status: HTTPStatus, explanation: str) -> tuple[HTTPStatus, str]:
        template = self.templates.get_template("error.html")
        return status, template.render(page="error", status=status, explanation=explanation)
