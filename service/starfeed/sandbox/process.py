"""The life of a private server: its folder, its ports and its processes."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Self

from starfeed.errors import StarfeedError

HOST = "127.0.0.1"
USER = "starfeed"
PATIENCE_SECONDS = 90


def free_port() -> int:
    # Closing the accepted side first leaves the port in TIME_WAIT. The kernel then offers it to
    # no other sandbox for a minute, while a server that asks for it by number still gets it.
    with socket.create_server((HOST, 0)) as listener:
        port: int = listener.getsockname()[1]
        with socket.create_connection((HOST, port)):
            listener.accept()[0].close()
    return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Server(ABC):
    """A server in a temporary folder. `with` starts it, and afterwards leaves nothing behind."""

    name: ClassVar[str]
    stop_signal: ClassVar[signal.Signals]
    kill_signal: ClassVar[signal.Signals]

    def __init__(self, owner: pwd.struct_passwd | None = None) -> None:
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"starfeed-{self.name.lower()}-"))
        self.log = self.folder / "server.log"
        self._password = secrets.token_hex(16)
        self._owner = owner
        self._processes: list[subprocess.Popen[bytes]] = []
        self._frozen: list[int] = []
        self._hand_over(self.folder)

    @abstractmethod
    def launch(self) -> None:
        """Start the processes, without waiting for them to accept clients."""

    @abstractmethod
    def is_ready(self) -> bool: ...

    def start(self) -> None:
        """Wait until clients can connect. After `stop` or `kill`, the port and data are kept."""
        if not self._processes:
            self.launch()
        self._wait_until(self.is_ready)

    def stop(self) -> None:
        """Shut down cleanly."""
        self._end(self.stop_signal)

    def kill(self) -> None:
        """Crash: the next start has to recover."""
        self._end(self.kill_signal)

    def freeze(self) -> None:
        """Go silent with every connection left open, as in a network partition."""
        # PostgreSQL's backends leave its process group, so the tree is walked instead. A parent
        # is stopped before its children are listed, so that it can't fork one more.
        generation = [process.pid for process in self._processes]
        while generation:
            self._frozen += generation
            _signal_each(generation, signal.SIGSTOP)
            generation = _children(generation)

    def thaw(self) -> None:
        _signal_each(self._frozen, signal.SIGCONT)
        self._frozen.clear()

    def close(self) -> None:
        """End the server and delete its data."""
        self.kill()
        shutil.rmtree(self.folder)

    def write(self, name: str, text: str) -> Path:
        """Put a file in the server's folder, such as a TLS key, that only the server can read."""
        path = self.folder / name
        path.touch(mode=0o600)
        path.write_text(text)
        self._hand_over(path)
        return path

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _hand_over(self, path: Path) -> None:
        if self._owner:
            os.chown(path, self._owner.pw_uid, self._owner.pw_gid)

    def _spawn(
        self, command: Sequence[str | Path], variables: Mapping[str, str] | None = None
    ) -> subprocess.Popen[bytes]:
        # The caller's PG* and RABBITMQ_* variables are about other servers, so none is passed on.
        environment = {"PATH": os.defpath, "HOME": str(self.folder), **(variables or {})}
        with self.log.open("ab") as log:
            try:
                process = subprocess.Popen(
                    command,
                    env=environment,
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    # Ctrl-C must reach only the caller, which stops its clients first.
                    start_new_session=True,
                    user=self._owner.pw_uid if self._owner else None,
                    group=self._owner.pw_gid if self._owner else None,
                    extra_groups=[] if self._owner else None,
                )
            except OSError as error:
                user = self._owner.pw_name if self._owner else "this user"
                raise StarfeedError(
                    f"can't run {command[0]} ({error.strerror}); check that {user} can reach it"
                ) from error
        self._processes.append(process)
        return process

    def _run(self, command: Sequence[str | Path]) -> None:
        process = self._spawn(command)
        if process.wait() != 0:
            raise self._failure("could not be set up")
        self._processes.remove(process)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if any(process.poll() is not None for process in self._processes):
                raise self._failure("exited while starting")
            if time.monotonic() > deadline:
                raise self._failure(f"did not start in {PATIENCE_SECONDS} s")
            time.sleep(0.05)

    def _failure(self, what: str) -> StarfeedError:
        self.kill()
        # The log is about to be deleted with its folder, so the message quotes it.
        tail = " ".join(self.log.read_text(errors="replace").split())[-1000:]
        return StarfeedError(f"the private {self.name} {what}; its log ends: {tail}")

    def _end(self, how: signal.Signals) -> None:
        while self._processes:
            process = self._processes[-1]
            if process.poll() is None:
                os.killpg(process.pid, how)
            # Only now, so that a frozen server does no more work before it is killed.
            self.thaw()
            try:
                process.wait(PATIENCE_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            self._processes.pop()


def _signal_each(pids: Sequence[int], how: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, how)


def _children(parents: Sequence[int]) -> list[int]:
    import psutil  # Of the sandbox extra, whose absence `install` explains.

    return [each.pid for each in psutil.process_iter(["ppid"]) if each.info["ppid"] in parents]
