"""A private PostgreSQL."""

import os
import pwd
import signal
import subprocess
from collections.abc import Mapping

from starfeed.sandbox.install import programs
from starfeed.sandbox.process import HOST, USER, Server

# Durability stays at its defaults, so that crash tests and benchmarks meet real commits.
DEFAULTS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "shared_buffers": "512MB",
    "max_wal_size": "4GB",
    "max_connections": "200",
}


class Postgres(Server):
    """`settings` are those of postgresql.conf, and are read at each start."""

    name = "PostgreSQL"
    stop_signal = signal.SIGINT  # Fast shutdown.
    kill_signal = signal.SIGQUIT  # Immediate shutdown, which takes the backends along.

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        self.programs = programs("STARFEED_POSTGRES_BIN", "postgresql", "18.*")
        # PostgreSQL refuses to run as root.
        super().__init__(owner=pwd.getpwnam("nobody") if os.geteuid() == 0 else None)
        self.settings = {**DEFAULTS, **(settings or {})}

    @property
    def url(self) -> str:
        """The superuser's URL."""
        return f"postgresql://{USER}:{self._password}@{HOST}:{self.port}/postgres"

    def launch(self) -> None:
        data = self.folder / "data"
        if not data.exists():
            self._run(
                [
                    self.programs / "initdb",
                    f"--pgdata={data}",
                    f"--username={USER}",
                    f"--pwfile={self.write('password', self._password)}",
                    "--auth=scram-sha-256",
                    "--encoding=UTF8",
                    "--no-locale",
                    "--no-sync",
                ]
            )
        options = [f"--{name}={value}" for name, value in self.settings.items()]
        self._spawn([self.programs / "postgres", "-D", data, f"--port={self.port}", *options])

    def is_ready(self) -> bool:
        target = f"host={HOST} port={self.port} user={USER} dbname=postgres"
        probe = subprocess.run([self.programs / "pg_isready", "--quiet", "-d", target], env={})
        return probe.returncode == 0
