"""What the figures were measured on."""

import asyncio
import os
import platform
import sys
from contextlib import closing
from pathlib import Path

import aiormq
import psycopg2

from benchmarks.tools import PEERS_PYTHON, run
from starfeed.sandbox.servers import Servers


def hardware() -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{_processor()}, {os.cpu_count()} cores shared with both servers, {memory:.0f} GiB, "
        f"{platform.system()} {platform.machine()}"
    )


def software(servers: Servers) -> str:
    with closing(psycopg2.connect(servers.postgres.url)) as connection:
        cursor = connection.cursor()
        cursor.execute(
            "SELECT current_setting('server_version'), current_setting('fsync'),"
            " current_setting('synchronous_commit')"
        )
        postgres, fsync, synchronous_commit = cursor.fetchone()
    return (
        f"Python {platform.python_version()}, "
        f"RabbitMQ {asyncio.run(_broker_version(servers.rabbitmq.url))}, "
        f"PostgreSQL {postgres} (fsync {fsync}, synchronous_commit {synchronous_commit}), "
        + _versions(sys.executable, "starfeed", "aio-pika", "pygrametl")
        + ", "
        + _versions(PEERS_PYTHON, "dlt", "dbt-core", "dbt-postgres")
    )


def _versions(python: str, *packages: str) -> str:
    script = (
        "import sys; from importlib.metadata import version;"
        " print(', '.join(f'{name} {version(name)}' for name in sys.argv[1:]))"
    )
    return run((python, "-c", script, *packages), {}).strip()


def _processor() -> str:
    # On Linux, `platform` knows only the architecture.
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or "Unknown processor")


async def _broker_version(amqp_url: str) -> str:
    async with aiormq.Connection(amqp_url) as connection:
        return connection.server_properties["version"]
