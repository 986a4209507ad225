"""A private cluster of RabbitMQ nodes, on loopback."""

import os
import secrets
import signal
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from starfeed.sandbox.process import HOST, Server, is_listening
from starfeed.sandbox.rabbitmq import RabbitMQ, rabbitmq_programs


class _PortMapper(Server):
    """The nodes find each other through it, so it has to outlive each of them."""

    name = "epmd"
    stop_signal = kill_signal = signal.SIGKILL

    def __init__(self, programs: Path) -> None:
        super().__init__()
        self._programs = programs
        self.secret = secrets.token_hex(32)

    def launch(self) -> None:
        path = os.pathsep.join([str(self._programs), *os.get_exec_path()])
        self._spawn(
            ["epmd"], {"PATH": path, "ERL_EPMD_ADDRESS": HOST, "ERL_EPMD_PORT": str(self.port)}
        )

    def is_ready(self) -> bool:
        return is_listening(self.port)


class _Node(RabbitMQ):
    def __init__(
        self, name: str, names: list[str], mapper: _PortMapper, settings: Mapping[str, str]
    ) -> None:
        peers = {
            f"cluster_formation.classic_config.nodes.{number}": peer
            for number, peer in enumerate(names, 1)
        }
        discovery = {"cluster_formation.peer_discovery_backend": "classic_config"}
        super().__init__({**discovery, **peers, **settings})
        self.node_name, self._epmd_port = name, mapper.port
        self._password = self.settings["default_pass"] = mapper.secret[:32]
        self.write(".erlang.cookie", mapper.secret[32:])

    def launch(self) -> None:
        self._spawn([self.programs / "rabbitmq-server"], self._environment())


@contextmanager
def private_cluster(settings: Mapping[str, str]) -> Iterator[list[RabbitMQ]]:
    """Three running nodes. Each can be stopped, killed, frozen and started like a lone broker."""
    names = [f"node{number}@localhost" for number in range(3)]
    with ExitStack() as stack:
        mapper = stack.enter_context(_PortMapper(rabbitmq_programs()))
        nodes: list[RabbitMQ] = [
            stack.enter_context(closing(_Node(name, names, mapper, settings))) for name in names
        ]
        for node in nodes:
            node.launch()
        for node in nodes:
            node.start()
        yield nodes
