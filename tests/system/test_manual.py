"""The manual's commands and queries run, and its links lead somewhere."""

import re
import subprocess
import sys
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import pytest

from starfeed.cli.main import app
from starfeed.settings import Settings
from tests.support.checkout import ROOT
from tests.support.harness import customer, order
from tests.support.models import toml


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def _shell(starfeed):
    path = f"{Path(sys.executable).parent}:{starfeed.environment['PATH']}"
    return starfeed.environment | {"PATH": path}


async def test_getting_started_gives_what_it_says(starfeed, database, tmp_path):
    _install, *steps = blocks("getting-started.md", "sh")
    subprocess.run(["sh", "-ec", "".join(steps)], cwd=tmp_path, env=_shell(starfeed), check=True)
    (shown,) = blocks("getting-started.md", "toml")
    assert tomllib.loads((tmp_path / "model.toml").read_text()) == tomllib.loads(shown)
    assert [city for city, *_ in await database.versions(table="dim_shop")] == ["Leeds", "York"]
    sold = await database.rows("SELECT city FROM dw.fact_sale JOIN dw.dim_shop USING (shop_key)")
    assert sold == [("York",)]


async def test_the_queries_give_what_it_says(warehouse):
    await warehouse.load(
        customer(at=0, city="Chicago"),
        customer(at=24 * 150, city="Los Angeles"),
        customer(at=24 * 200, deleted="true"),
        order(1, "2024-03-01T10:00:00Z"),
    )
    queries = blocks("reading.md", "sql") + blocks("history.md", "sql")
    then, now, moment, is_fresh, audit = [await warehouse.rows(query) for query in queries]
    assert (then, now) == ([("Chicago", 1)], [(2024, 3, "Los Angeles", 1)])
    assert (moment, is_fresh) == ([(1, "Chicago")], [(False,)])
    assert [row[1] for row in audit] == ["customer", "customer"]


def _overlaid(base, more):
    both = {
        k: _overlaid(base[k], v) for k, v in more.items() if type(base.get(k)) is type(v) is dict
    }
    return base | more | both


async def test_each_recipe_gives_its_table(database, subtests):
    page = (ROOT / "docs" / "recipes.md").read_text()
    base, *recipes, _ = page.split("\n## ")
    for recipe in recipes:
        with subtests.test(recipe.splitlines()[0]):
            model, lines, bodies = re.findall(r"```\w+\n(.*?)```", base + recipe, re.DOTALL)
            await database.reset(toml(_overlaid(tomllib.loads(model), tomllib.loads(lines))))
            await database.load(*(("feed", body) for body in bodies.splitlines()))
            await assert_table(database, recipe, "1")


async def assert_table(database, recipe, order):
    heading, *rows = re.findall(r"^\| (.*)\|$", recipe, re.MULTILINE)
    table, names = re.fullmatch(r"`(\w+)`: (.*)", heading).groups()
    sql = f"SELECT {names.replace('|', ',')} FROM dw.{table} ORDER BY {order}"
    assert await database.printed(sql) == [re.sub(r" *\| *", "|", r).strip() for r in rows]


_MENDING = (ROOT / "docs" / "mending.md").read_text().split("\n## ")[1].split("\n### ")


@pytest.mark.parametrize("recipe", _MENDING[1:], ids=lambda recipe: recipe.splitlines()[0])
async def test_each_accident_is_mended_as_it_says(starfeed, database, recipe):
    base, given = (
        dict(re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)) for text in (_MENDING[0], recipe)
    )
    await database.migrate(base["toml"])
    script = given["sh"]
    for hour, messages in (("14", base["xml"]), ("17", given.get("xml", ""))):
        for body in messages.splitlines():
            await database.load(("people", body))
        script = script.replace(f"2024-03-05T{hour}:00:00Z", datetime.now(UTC).isoformat())
    start = base["toml"].partition("[dimensions.person.columns]")[0]
    starfeed.use_model(start + given["toml"] if "toml" in given else base["toml"])
    script += "starfeed run --drain" if "publish" in script else ""
    subprocess.run(["sh", "-ec", script], env=_shell(starfeed), check=True)
    await assert_table(database, recipe, "1, 2")


def test_every_command_and_setting_is_on_its_page():
    page = (ROOT / "docs" / "commands.md").read_text()
    names = [f"`{command.callback.__name__}" for command in app.registered_commands]
    names += [f"`STARFEED_{name.upper()}`" for name in Settings.model_fields]
    assert [name for name in names if name not in page] == []


def test_links_lead_to_files():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
