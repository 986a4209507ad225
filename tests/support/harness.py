"""How tests drive starfeed: its loader in this process, or its commands in their own."""

import asyncio
import io
import json
import os
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime, timedelta

import pika
import psutil
import pytest
from pamqp.commands import Basic
from pamqp.frame import marshal
from pamqp.header import ContentHeader

from starfeed.broker.delivery import Delivery, digest, ticks
from starfeed.control.checkpoints import read_position
from starfeed.model.load import builtin_text, parse_model
from starfeed.operations.migrate import migrate
from starfeed.postgres.connection import connect, connected
from starfeed.settings import Settings
from starfeed.worker.intake import QueueLoader

START = datetime(2024, 1, 1, tzinfo=UTC)


def hour(number):
    return None if number is None else START + timedelta(hours=number)


def hours(moment):
    return None if moment is None else (moment - START) / timedelta(hours=1)


def xml(tag, **children):
    """An element with a child for each keyword. None is an empty child."""
    inner = "".join(f"<{k}/>" if v is None else f"<{k}>{v}</{k}>" for k, v in children.items())
    return f"<{tag}>{inner}</{tag}>"


def _timed(at, values):
    return values if at is None else values | {"updatedat": hour(at).isoformat()}


def customer(id=1, at=None, **values):
    """A (queue, body) for the built-in model, `at` so many hours after START."""
    return "customer", xml("customer", id=id, **_timed(at, values))


def product(code="P", at=None, **values):
    return "product", xml("product", code=code, **_timed(at, values))


def order(id, as_of, customer=1, lines=(("P", 1, "1.00"),), at=None, **values):
    items = "".join(xml("line", product=p, quantity=q, unitprice=u) for p, q, u in lines)
    day = as_of if isinstance(as_of, str) else hour(as_of).isoformat()
    values = {"id": id, "customerid": customer, "orderdate": day, "lines": items, **values}
    return "order", xml("order", **_timed(at, values))


def among(*messages):
    """One message with the records of all, on the queue of the first."""
    return messages[0][0], f"<all>{''.join(body for _, body in messages)}</all>"


def _bytes(body):
    return body.encode() if isinstance(body, str) else body


def _delivery(queue, body, properties, received):
    routing_key = properties.pop("routing_key", queue)
    is_displaced = properties.pop("is_displaced", False)
    frame = marshal(ContentHeader(0, len(body), Basic.Properties(**properties)), 1)
    given = Basic.Properties(**properties)
    return Delivery(
        0, False, routing_key, given, body, digest(body), received, frame, is_displaced=is_displaced
    )


class Warehouse:
    """A real database behind the worker's own loader, without the broker."""

    def __init__(self, url, connection):
        self.url, self.connection, self.star = url, connection, None

    @asynccontextmanager
    async def beside(self):
        """The same warehouse on a connection of its own, as another process has."""
        async with connected(self.url) as connection:
            other = Warehouse(self.url, connection)
            other.star = self.star
            yield other

    async def migrate(self, model=None, **options):
        star = parse_model(model or builtin_text())
        evolution = await migrate(self.connection, star, **options)
        self.star = star
        return evolution

    async def reset(self, model=None):
        await self.connection.execute("DROP SCHEMA IF EXISTS dw, etl CASCADE")
        await self.migrate(model)

    async def load(self, *messages, **properties):
        """Commits one batch for each queue among the messages, and gives the last.

        A message is (queue, body), or (queue, body, its own properties).
        """
        for queue in dict.fromkeys(queue for queue, *_ in messages):
            loader = QueueLoader(self.star, queue, Settings())
            loader.position = await read_position(self.connection, self.star, queue)
            await loader.set_clock(self.connection)
            now = ticks()
            deliveries = [
                _delivery(queue, _bytes(body), dict(properties, **dict(*own)), now)
                for name, body, *own in messages
                if name == queue
            ]
            batch = await loader.commit(self.connection, loader.read(deliveries))
        return batch

    async def statements(self, *messages, **properties):
        """Loads the messages, and gives the statements that it took."""
        logged = []
        with self.connection.query_logger(logged.append):
            await self.load(*messages, **properties)
            await asyncio.sleep(0)  # The logger is called from the event loop.
        return logged

    async def rows(self, sql, *arguments):
        return [tuple(row) for row in await self.connection.fetch(sql, *arguments)]

    async def value(self, sql, *arguments):
        return await self.connection.fetchval(sql, *arguments)

    async def printed(self, sql):
        """The rows as `psql -At` prints them in UTC."""
        output = io.BytesIO()
        async with self.connection.transaction():
            await self.connection.execute("SET LOCAL TIME ZONE 'UTC'")
            await self.connection.copy_from_query(sql, output=output, null="")
        return output.getvalue().decode().replace("\t", "|").splitlines()

    async def versions(self, columns="city", table="dim_customer", where="true"):
        """(*columns, from, to) of each version, with times in hours after START."""
        rows = await self.rows(
            f"SELECT {columns}, valid_from, valid_to FROM dw.{table} "
            f"WHERE {where} ORDER BY valid_from"
        )
        return [(*values, hours(start), hours(end)) for *values, start, end in rows]


@pytest.fixture
async def database(database_url):
    """A Warehouse without tables."""
    connection = await connect(database_url)
    yield Warehouse(database_url, connection)
    connection.terminate()


@pytest.fixture
async def warehouse(database):
    """A Warehouse on the built-in model."""
    await database.migrate()
    return database


def _resident_bytes(processes):
    return sum(each.memory_info().rss for each in processes)


class Worker:
    def __init__(self, command, environment, log_path):
        self.log_path, self._peak = log_path, None
        with log_path.open("w") as log:
            self.process = subprocess.Popen(command, env=environment, stderr=log)

    def events(self, name):
        lines = self.log_path.read_text().splitlines(keepends=True)
        entries = [json.loads(line) for line in lines if line[0] == "{" and line[-1] == "\n"]
        return [entry for entry in entries if entry["event"] == name]

    def get(self, path):
        """The status and text of one of the worker's endpoints."""
        url = self.events("started")[0]["metrics"].removesuffix("/metrics") + path
        try:
            with urllib.request.urlopen(url, timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def processes(self):
        first = psutil.Process(self.process.pid)
        return [first, *first.children()]

    def peak_megabytes(self):
        """Of the sum over its processes, since the first call. The worker must have started."""
        if self._peak is None:
            self._peak = _resident_bytes(processes := self.processes())
            threading.Thread(target=self._watch_memory, args=(processes,), daemon=True).start()
        return self._peak / 1e6

    def _watch_memory(self, processes):
        with suppress(psutil.NoSuchProcess):
            while self.process.returncode is None:
                self._peak = max(self._peak, _resident_bytes(processes))
                time.sleep(0.002)

    def signal_all(self, number):
        for each in self.processes():
            each.send_signal(number)

    def committed(self, count="messages"):
        return sum(batch[count] for batch in self.events("committed"))

    def is_ready(self):
        return bool(self.events("started")) and self.get("/readyz")[0] == 200

    def kill(self):
        """Kills its first process, and waits for the others to follow."""
        others = self.processes()[1:] if self.process.poll() is None else []
        self.process.kill()
        self.process.wait()
        for each in others:
            with suppress(psutil.NoSuchProcess):
                each.resume()  # if a test has frozen it
                while each.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.005)


class Commands:
    """The `starfeed` command, set up for one database and one vhost."""

    def __init__(self, folder, **settings):
        self.folder, self.workers = folder, []
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("STARFEED_")}
        self.set(metrics_address="127.0.0.1:0", **settings)

    def set(self, **settings):
        self.environment |= {f"STARFEED_{k.upper()}": str(v) for k, v in settings.items()}

    def use_model(self, text):
        path = self.folder / "model.toml"
        path.write_text(text)
        self.set(model=path)

    def __call__(self, *arguments, code=0, input=None):
        command = [sys.executable, "-m", "starfeed", *map(str, arguments)]
        done = subprocess.run(
            command, env=self.environment, input=input, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def start(self, *arguments):
        command = [sys.executable, "-m", "starfeed", "run", *map(str, arguments)]
        worker = Worker(command, self.environment, self.folder / f"worker{len(self.workers)}.log")
        self.workers.append(worker)
        return worker

    @contextmanager
    def channel(self):
        # pika, since aio-pika gives every message an id, and plain ones matter most.
        parameters = pika.URLParameters(self.environment["STARFEED_AMQP_URL"])
        with pika.BlockingConnection(parameters) as connection:
            yield connection.channel()

    def publish(self, *messages, **properties):
        with self.channel() as channel:
            channel.tx_select()
            for queue, body in messages:
                sent = pika.BasicProperties(delivery_mode=2, **properties)
                channel.basic_publish("", queue, _bytes(body), sent)
            channel.tx_commit()

    def waiting(self, queue):
        with self.channel() as channel:
            return channel.queue_declare(queue, passive=True).method.message_count

    def close(self):
        for worker in self.workers:
            worker.kill()


@pytest.fixture
def starfeed(tmp_path, database_url, amqp_url):
    commands = Commands(tmp_path, database_url=database_url, amqp_url=amqp_url)
    yield commands
    commands.close()


async def eventually(condition, seconds=30):
    """Waits until a function, or an async one, gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while True:
        result = condition()
        if result := await result if asyncio.iscoroutine(result) else result:
            return result
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        await asyncio.sleep(0.05)


async def until_blocked(url):
    """Waits until a session of this database waits for a lock."""
    # By the session's database, since a wait for a row names none in pg_locks.
    waiting = """SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
                 WHERE NOT granted AND datname = current_database()"""
    async with connected(url) as connection:
        await eventually(lambda: connection.fetchval(waiting))
