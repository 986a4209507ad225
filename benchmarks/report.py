"""The table of rates, and what they were measured on."""

import asyncio
import os
import platform
from collections.abc import Mapping
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from statistics import median

import aiormq
import psycopg2
from rich import box
from rich.table import Table

from benchmarks.tools import TOOLS
from starfeed.sandbox.servers import Servers


def rates_table(rates: Mapping[str, list[float]]) -> Table:
    """A row for each tool, from the messages a second of each of its runs."""
    table = Table("Tool", "Does", box=box.MARKDOWN)
    for heading in ("Messages/s", "Range", "starfeed / tool"):
        table.add_column(heading, justify="right", no_wrap=True)
    for name, runs in rates.items():
        tool = TOOLS[name]
        table.add_row(
            f"{tool.package} {version(tool.package)}",
            tool.does,
            f"{median(runs):,.0f}",
            f"{min(runs):,.0f} to {max(runs):,.0f}",
            f"{median(rates['starfeed']) / median(runs):.2f}x" if "starfeed" in rates else "",
        )
    return table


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
        f"PostgreSQL {postgres} (fsync {fsync}, synchronous_commit {synchronous_commit})"
    )


def _processor() -> str:
    # On Linux, `platform` knows only the architecture.
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or "Unknown processor")


async def _broker_version(amqp_url: str) -> str:
    async with aiormq.Connection(amqp_url) as connection:
        return connection.server_properties["version"]
