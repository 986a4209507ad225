"""A private PgBouncer on loopback, in front of a test's own PostgreSQL.

with PgBouncer(database_url) as pooler:
    starfeed("migrate", "--database-url", pooler.url)
"""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from starfeed.sandbox.install import cached
from starfeed.sandbox.process import HOST, Server, is_listening

# With those of its libraries that a small system lacks.
PACKAGES = ("pgbouncer", "libc-ares2", "libevent-2.1-7")


def _unpack(prefix):
    """conda-forge has no PgBouncer. Debian's is only unpacked: no root, and no service starts."""
    assert shutil.which("apt-get"), "these tests need PgBouncer; put `pgbouncer` on the PATH"
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "partial").mkdir()
        apt = [
            "apt-get",
            "-qq",
            "-o",
            f"Dir::State::Lists={scratch}",
            "-o",
            f"Dir::Cache={scratch}",
        ]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", *PACKAGES], cwd=scratch, check=True)
        for package in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg", "--extract", package, prefix], check=True)


def _program():
    """The program, and the variables that it runs with."""
    if installed := shutil.which("pgbouncer"):
        return installed, {}
    prefix = cached("pgbouncer", PACKAGES, _unpack)
    libraries = os.pathsep.join(map(str, prefix.glob("usr/lib/*-linux-*")))
    return prefix / "usr/sbin/pgbouncer", {"LD_LIBRARY_PATH": libraries}


class PgBouncer(Server):
    """`url` is the given one, through the pooler. `settings` are those of pgbouncer.ini, whose
    defaults hold otherwise: session mode, and 20 server connections for each database.
    """

    name = "PgBouncer"
    stop_signal = signal.SIGQUIT  # SIGTERM waits for the clients in newer releases.
    kill_signal = signal.SIGKILL

    def __init__(self, database_url, **settings):
        self._program, self._variables = _program()
        # PgBouncer refuses to run as root.
        super().__init__(owner=pwd.getpwnam("nobody") if os.geteuid() == 0 else None)
        self._server = server = urlsplit(database_url)
        login = server.netloc.rpartition("@")[0]
        self.url = server._replace(netloc=f"{login}@{HOST}:{self.port}", query="").geturl()
        self.settings = {
            "listen_addr": HOST,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": self.write(
                "users", f'"{unquote(server.username)}" "{unquote(server.password or "")}"\n'
            ),
            **settings,
        }

    def launch(self):
        lines = [
            "[databases]",
            f"* = host={self._server.hostname} port={self._server.port or 5432}",
            "[pgbouncer]",
            *(f"{name} = {value}" for name, value in self.settings.items()),
        ]
        self._spawn([self._program, self.write("pgbouncer.ini", "\n".join(lines))], self._variables)

    def is_ready(self):
        return is_listening(self.port)
