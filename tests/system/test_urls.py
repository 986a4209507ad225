"""A URL that can't work is refused in one line, which never shows the password."""

from importlib.resources import files

import pytest

from starfeed.model.load import builtin_text
from tests.support.ports import closed_port


def test_a_missing_vhost_is_named(starfeed, amqp_url):
    refusal = starfeed("run", "--drain", "--amqp-url", f"{amqp_url}_missing", code=2).stderr
    assert "_missing not found" in refusal.splitlines()[-1]


@pytest.mark.parametrize("password", ["se@cret", "123/secret", "123?secret", "se@cr:et"])
def test_a_password_that_would_be_misread_is_refused(starfeed, password):
    url = f"postgresql://127.0.0.1:{password}@127.0.0.1/warehouse"
    refusal = starfeed("verify", "--database-url", url, code=2).stderr
    assert "percent-encode" in refusal
    assert "cr" not in refusal


def test_a_password_that_looks_like_an_option_is_not_named(starfeed):
    with closed_port() as port:
        url = f"postgresql://127.0.0.1:{port}?secr=et@127.0.0.1/warehouse"
        refusal = starfeed("verify", "--database-url", url, code=2).stderr
    assert "percent-encode" in refusal
    assert "secr" not in refusal


def test_libpq_options_that_ask_for_nothing_are_accepted(starfeed, database_url):
    starfeed("migrate", "--database-url", f"{database_url}?channel_binding=prefer&keepalives=1")
    insisting = f"{database_url}?channel_binding=require"
    assert "not supported" in starfeed("verify", "--database-url", insisting, code=2).stderr


def test_a_source_url_takes_libpq_options_and_hides_its_password(starfeed, database_url):
    starfeed("migrate")
    load = ("load", "customer", "--query", "SELECT 1 AS id", "--at", "2024-01-01", "--source-url")
    starfeed(*load, database_url.replace("://", "+asyncpg://") + "?sslmode=disable")
    assert "secret" not in starfeed(*load, "mysql://u:p@127.0.0.1:secret/db", code=2).stderr


@pytest.mark.parametrize("command", ["migrate", "migrate --sql", "run", "rejects replay --all"])
async def test_a_zone_that_only_python_knows_is_refused_at_the_start(starfeed, database, command):
    zone = starfeed.folder / "zones/Old/Name"
    zone.parent.mkdir(parents=True)
    zone.write_bytes(files("tzdata").joinpath("zoneinfo/America/New_York").read_bytes())
    starfeed.environment["PYTHONTZPATH"] = str(starfeed.folder / "zones")
    starfeed.use_model(builtin_text().replace('"UTC"', '"Old/Name"'))
    refusal = starfeed(*command.split(), code=2).stderr.splitlines()[-1]
    assert "Old/Name" in refusal
    assert "set warehouse.timezone" in refusal
    assert await database.value("SELECT to_regnamespace('dw')") is None
