"""A private RabbitMQ, with its management API."""

import os
import secrets
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

from starfeed.errors import StarfeedError
from starfeed.sandbox.install import programs
from starfeed.sandbox.process import HOST, PATIENCE_SECONDS, USER, Server, free_port, is_listening

_PLUGINS = "[rabbitmq_management, rabbitmq_consistent_hash_exchange]."


def rabbitmq_programs() -> Path:
    return programs("STARFEED_RABBITMQ_BIN", "rabbitmq-server", "4.2.*")


class RabbitMQ(Server):
    """`settings` are those of rabbitmq.conf, and are read at each start."""

    name = "RabbitMQ"
    stop_signal = signal.SIGTERM
    kill_signal = signal.SIGKILL

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        self.programs = rabbitmq_programs()
        super().__init__()
        self.node_name = "starfeed@localhost"
        self.management_port = free_port()
        self._epmd_port = free_port()
        self._distribution_port = free_port()
        self.settings = {
            "listeners.tcp.default": f"{HOST}:{self.port}",
            "management.tcp.ip": HOST,
            "management.tcp.port": str(self.management_port),
            "management_agent.disable_metrics_collector": "true",
            "default_user": USER,
            "default_pass": self._password,
            **(settings or {}),
        }
        # Erlang's own cookie is guessable, and whoever has it can run code in the broker.
        self.write(".erlang.cookie", secrets.token_hex(32))

    @property
    def url(self) -> str:
        """The administrator's URL, on the default vhost."""
        return f"amqp://{USER}:{self._password}@{HOST}:{self.port}/"

    @property
    def management_url(self) -> str:
        return f"http://{USER}:{self._password}@{HOST}:{self.management_port}"

    def launch(self) -> None:
        environment = self._environment()
        # Left alone, Erlang starts a port mapper that is a daemon and outlives the broker.
        self._spawn(["epmd"], environment)
        self._wait_until(lambda: is_listening(self._epmd_port))
        self._spawn([self.programs / "rabbitmq-server"], environment)

    def is_ready(self) -> bool:
        return is_listening(self.port) and is_listening(self.management_port)

    def control(self, *arguments: str) -> str:
        """Run `rabbitmqctl` on this broker, and return what it prints."""
        done = subprocess.run(
            [self.programs / "rabbitmqctl", "--silent", *arguments],
            env={"HOME": str(self.folder), **self._environment()},
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        if done.returncode:
            raise StarfeedError(f"rabbitmqctl failed: {' '.join(done.stderr.split())}")
        return done.stdout

    def _environment(self) -> dict[str, str]:
        config = "".join(f"{name} = {value}\n" for name, value in self.settings.items())
        return {
            "PATH": os.pathsep.join([str(self.programs), *os.get_exec_path()]),
            "LANG": "C.UTF-8",
            "ERL_CRASH_DUMP": str(self.folder / "erl_crash.dump"),
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(self._epmd_port),
            # These reach the short-lived nodes that RabbitMQ starts while it boots, too.
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_NODENAME": self.node_name,
            "RABBITMQ_DIST_PORT": str(self._distribution_port),
            "RABBITMQ_CONFIG_FILE": str(self.write("rabbitmq.conf", config)),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.write("plugins", _PLUGINS)),
            # Absent files, in place of those of a RabbitMQ that the machine may have.
            "RABBITMQ_CONF_ENV_FILE": str(self.folder / "rabbitmq-env.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.folder / "advanced.config"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder),
            "RABBITMQ_LOGS": "-",
            # The start script then becomes the broker, so waiting for one waits for the other.
            "RABBITMQ_ALLOW_INPUT": "true",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-noinput",
            # The broker shares its cores with PostgreSQL and the worker: no spinning, no pinning.
            "RABBITMQ_SCHEDULER_BUSY_WAIT_THRESHOLD": "none",
            "RABBITMQ_SCHEDULER_BIND_TYPE": "u",
        }
