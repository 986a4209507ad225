"""Each page of the console on so many versions, and on a tenth of that."""

import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

from benchmarks.bench import Bench
from benchmarks.errors import InvalidRun
from benchmarks.tools import STARFEED, STARFEED_COMMAND, started
from benchmarks.trial import fresh_trial
from starfeed.sandbox.traffic import generate

_FIRST_ID, _LONG_HISTORY = 10**7, 10_000
_SEARCH = "search?dimension=customer&text="
# Each page, and a text that it must have.
_PAGES = {
    "overview": ("", "Recent batches"),
    "a member": (f"member?dimension=customer&key={_FIRST_ID + 1}", "City 3"),
    "a member with 10,000 versions": (f"member?dimension=customer&key={_FIRST_ID}", "v10000"),
    "an order": ("fact?table=order_line&key={order}", "message "),
    "a message": ("message?number={message}", "Properties"),
    "a batch": ("batch?id={batch}", "versioned"),
    "a batch's versions": ("rows?table=customer&column=updated_batch_id&value={batch}", "City"),
    "waiting": ("waiting", "Inferred"),
    "search for a common text": (f"{_SEARCH}CITY", "City"),
    "search for a key": (f"{_SEARCH}{_FIRST_ID + 1}", "City 3"),
    "search for a text that none has": (f"{_SEARCH}M%C3%9CLLER", "None"),
}


def run(bench: Bench) -> None:
    sizes = (bench.size // 10, bench.size)
    bench.measure({f"{size:,} versions": partial(_seconds, bench, size) for size in sizes})
    for page in (*_PAGES, "`history` of 10,000 versions"):
        bench.compare(*(f"{size:,} versions: {page}" for size in sizes[::-1]), at_most=10)


def _rows(size: int) -> Iterator[str]:
    start = datetime(2020, 1, 1, tzinfo=UTC)
    yield "id,updatedat,firstname,surname,city\n"
    for number in range(size):
        member, version = (
            (0, number) if number < _LONG_HISTORY else divmod(number - _LONG_HISTORY + 4, 4)
        )
        at = start + timedelta(hours=version)
        yield f"{_FIRST_ID + member},{at.isoformat()},Given{member},Family{member},City {version}\n"


def _seconds(bench: Bench, size: int) -> dict[str, float]:
    with fresh_trial(bench.servers, STARFEED) as trial, TemporaryDirectory() as folder:
        trial.drain(list(generate(size // 10, bench.seed)))
        with (file := Path(folder, "customers.csv")).open("w") as output:
            output.writelines(_rows(size))
        trial.wall_seconds((*STARFEED.load, "customer", "--file", str(file)))
        trial.cursor.execute(
            """ANALYZE; SELECT business_key, message_number, (SELECT max(batch_id) FROM etl.batch)
               FROM etl.change WHERE table_name = 'fact_order_line' LIMIT 1"""
        )
        names = dict(zip(("order", "message", "batch"), trial.cursor.fetchone(), strict=True))
        history = (STARFEED_COMMAND, "history", "customer", str(_FIRST_ID))
        seconds = {"`history` of 10,000 versions": trial.wall_seconds(history)}
        console = (STARFEED_COMMAND, "console", "--address", "127.0.0.1:0")
        with started(console, trial.settings) as (process, log):
            while not (url := re.search(r"http://\S+", log.read_text())):
                if process.poll() is not None:
                    raise InvalidRun(f"the console stopped: {log.read_text()}")
                time.sleep(0.1)
            for name, (path, wanted) in _PAGES.items():
                began = time.perf_counter()
                with build_opener(ProxyHandler({})).open(
                    f"{url[0]}/{path.format(**names)}"
                ) as page:
                    if wanted not in page.read().decode():
                        raise InvalidRun(f"the page for {name} lacks {wanted!r}")
                seconds[name] = time.perf_counter() - began
    return seconds
