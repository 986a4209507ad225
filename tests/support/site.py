"""The console, served in this process, and ways to read its pages."""

import asyncio
import http.client
import queue
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urljoin, urlsplit

import lxml.html
import pytest

from starfeed.console.server import serve_console
from starfeed.model.load import load_model
from starfeed.settings import Address, Settings


class Site:
    def __init__(self, url):
        self.url = url

    def ask(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=30)
        connection.request(method, path, headers=headers)
        with connection.getresponse() as response:
            return response, response.read().decode()

    def page(self, path, code=200):
        response, text = self.ask(path)
        assert response.status == code, text
        return lxml.html.fromstring(text)

    def follow(self, page, text, title=""):
        """The first link with this text, under a heading if one is given."""
        within = f"//section[starts-with(string(h2), '{title}')]" if title else "//main"
        href = page.xpath(f"{within}//a[normalize-space() = '{text}']/@href")[0]
        return self.page("/" + href.partition("#")[0])

    def pages(self, path):
        """A page, and those that its `next` links lead to."""
        while path:
            yield (page := self.page(path))
            path = next(
                (
                    urljoin(path, each.partition("#")[0])
                    for each in page.xpath("//a[@rel='next']/@href")
                ),
                None,
            )


@contextmanager
def console_on(database_url):
    settings = Settings(database_url=database_url, amqp_url=None, amqp_url_file=None)
    started, stopping = queue.Queue(), asyncio.Event()

    async def serve():
        async with serve_console(Address("127.0.0.1", 0), settings, load_model(None)) as url:
            started.put((url, asyncio.get_running_loop()))
            await stopping.wait()

    # In a thread, since the tests block while they wait for a page.
    with ThreadPoolExecutor() as thread:
        serving = thread.submit(asyncio.run, serve())
        url, loop = started.get(timeout=30)
        try:
            yield Site(url)
        finally:
            loop.call_soon_threadsafe(stopping.set)
            serving.result()


@pytest.fixture(name="site")
def site_fixture(warehouse):
    with console_on(warehouse.url) as started:
        yield started


def table(page, title=""):
    """The rows of the table under a heading, by column name."""
    rows = page.xpath(f"//section[starts-with(string(h2), '{title}')]/table//tr")
    cells = [[" ".join(cell.text_content().split()) for cell in row] for row in rows]
    return [dict(zip(cells[0], row, strict=True)) for row in cells[1:]]


def column(pages, name, title=""):
    return [row[name] for page in pages for row in table(page, title)]


def commands(page):
    return [line for each in page.xpath("//dd/pre") for line in each.text.splitlines()]
