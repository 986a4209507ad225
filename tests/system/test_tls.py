"""TLS to both servers, verified against a private CA, with the URLs in files."""

import os
import shutil
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest

from starfeed.postgres.connection import connected
from starfeed.sandbox.postgres import Postgres
from starfeed.sandbox.process import HOST, free_port, is_listening
from starfeed.sandbox.rabbitmq import RabbitMQ
from tests.support.harness import Commands, customer, eventually


def certify(openssl, folder, name, *options):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
    files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
    command = [openssl, "req", "-x509", "-days", "1", "-subj", f"/CN={name}", *key, *files]
    subprocess.run([*command, *options], cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("certificates"), free_port()
    with closing(Postgres()) as postgres, closing(RabbitMQ()) as rabbitmq:
        openssl = shutil.which("openssl", path=f"{postgres.programs}:{os.defpath}")
        for name in ("ca", "stranger"):
            certify(openssl, folder, name, "-addext", "keyUsage=keyCertSign")
        certify(
            *(openssl, folder, "server", "-CA", "ca.pem", "-CAkey", "ca.key"),
            *("-addext", f"subjectAltName=IP:{HOST}", "-addext", "basicConstraints=CA:FALSE"),
        )

        def give(server, name):
            return server.write(name, (folder / name).read_text())

        rabbitmq.settings |= {
            "listeners.ssl.default": f"{HOST}:{port}",
            "ssl_options.certfile": give(rabbitmq, "server.pem"),
            "ssl_options.keyfile": give(rabbitmq, "server.key"),
        }
        postgres.settings |= {
            "ssl": "on",
            "ssl_cert_file": give(postgres, "server.pem"),
            "ssl_key_file": give(postgres, "server.key"),
            "hba_file": postgres.write("hba", f"hostssl all all {HOST}/32 scram-sha-256\n"),
        }
        rabbitmq.launch()
        postgres.start()
        rabbitmq.start()
        amqps = rabbitmq.url.replace("amqp:", "amqps:").replace(f":{rabbitmq.port}/", f":{port}/")
        yield SimpleNamespace(
            port=port,
            database=f"{postgres.url}?sslmode=verify-full&sslrootcert={folder}/ca.pem",
            amqp=f"{amqps}?cafile={folder}/ca.pem",
        )


@pytest.fixture
async def starfeed(tls, tmp_path):
    await eventually(lambda: is_listening(tls.port))
    with closing(Commands(tmp_path)) as commands:
        for server in ("database", "amqp"):
            (tmp_path / server).write_text(getattr(tls, server) + "\n")
            commands.set(**{f"{server}_url_file": tmp_path / server})
        yield commands


async def test_messages_load_over_verified_tls(tls, starfeed):
    # It spans many TLS records, which the frame sorter must put together.
    city = "x" * 300_000
    starfeed("publish", "customer", "-", input=customer(city=city)[1])
    starfeed("run", "--drain")
    async with connected(tls.database) as connection:
        assert await connection.fetchval("SELECT city FROM dw.dim_customer") == city


def test_sslrootcert_system_verifies_against_the_systems_authorities(tls, starfeed):
    base, _, authority = tls.database.partition("?sslmode=verify-full&sslrootcert=")
    migrate = ("migrate", "--sql", "--database-url", f"{base}?sslrootcert=system")
    starfeed.environment["SSL_CERT_FILE"] = authority.replace("ca.pem", "stranger.pem")
    assert "certificate can't be verified" in starfeed(*migrate, code=2).stderr
    starfeed.environment["SSL_CERT_FILE"] = authority
    starfeed(*migrate)


@pytest.mark.parametrize(
    ("server", "ca", "cause", "remedy"),
    [
        ("database", "stranger.pem", "PostgreSQL's certificate can't be verified", "sslrootcert"),
        ("amqp", "stranger.pem", "RabbitMQ's certificate can't be verified", "cafile"),
        ("amqp", "missing.pem", "a TLS file can't be read", "cafile"),
    ],
)
def test_a_wrong_ca_stops_the_worker_in_one_line(tls, starfeed, server, ca, cause, remedy):
    (starfeed.folder / server).write_text(getattr(tls, server).replace("ca.pem", ca))
    log = starfeed("run", "--drain", code=2).stderr
    [line] = [line for line in log.splitlines() if not line.startswith("{")]
    assert cause in line
    assert remedy in line
