"""The console answers "why does this row say that?"."""

import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlencode, urljoin

from starfeed.cli.output import print_table
from starfeed.model.load import builtin_text
from tests.support.harness import Commands, customer, order, product, xml
from tests.support.mending import erased, numbered, retracted
from tests.support.site import column, commands, console_on, site_fixture, table  # noqa: F401


async def test_from_an_order_to_its_customers_message_and_back(warehouse, site):
    *_, moved = await numbered(warehouse, *(customer(at=at, city=f"C{at}") for at in (0, 10)))
    await warehouse.load(*(customer(at=at, city=f"C{at}") for at in range(20, 50)))
    ordered = await warehouse.load(order("A/1", 15), ("order", "<bad"))
    fact = site.page("/fact?table=order_line&key=A/1")
    [row] = table(fact, "Rows")

    member = site.follow(fact, row["customer_key"], "Rows")
    [version] = [v for v in table(member, "Versions") if v["customer_key"] == row["customer_key"]]
    assert (version["city"], version["Made by"]) == ("C10", f"batch {moved // 100_000}")
    [change] = [each for each in table(member, "Changes") if each["Version"] == version[""]]
    message = site.follow(member, change["From"])
    assert message.findtext(".//pre") == customer(at=10, city="C10")[1]
    assert column([site.follow(message, moved // 100_000)], "Key", "Records") == ["1", "1"]
    assert column([site.follow(member, "1", "Facts")], "order_id") == ["A/1"]

    batch = site.follow(fact, ordered.batch_id, "Rows")
    assert column([site.follow(batch, "fact_order_line")], "order_id") == ["A/1"]
    assert table(site.follow(batch, "A/1", "Records"), "Rows") == [row]
    assert site.follow(batch, "1", "Open rejects").findtext(".//pre") == "<bad"


async def test_what_waits_is_listed_and_leads_on(database):
    await database.migrate(builtin_text().replace("as_of =", 'absent = "keep"\nas_of ='))
    await database.load(order(1, 1, customer=7), ("order", xml("order", id=2, status="paid")))
    with console_on(database.url) as site:
        overview = site.page("/")
        inferred = site.follow(overview, "dim_customer")
        assert column([inferred], "customer_id") == ["7"]
        assert "It is inferred" in site.follow(inferred, "7").text_content()
        incomplete = site.follow(overview, "fact_order_line")
        assert table(incomplete) == [{"order_id": "2", "Lacks": "customer_id, order_date, lines"}]
        assert "still lacks: customer_id" in site.follow(incomplete, "2").text_content()


async def test_every_link_leads_to_a_page(warehouse, site):
    await warehouse.migrate(
        builtin_text().replace('"customerid"', '"customerid", required = false')
    )
    numbers = await numbered(
        warehouse,
        *(customer(n, at, city=f"C{at}") for n in (1, 2) for at in (1, 5)),
        *(product(at=1), order(1, 2), order(2, 6, None), order(3, 6, 9), ("order", "<bad")),
    )
    await warehouse.load(("order", xml("order", id=3, deleted="true")))
    await retracted(warehouse, [numbers[1]])
    await erased(warehouse, "customer", 2)
    seen, waiting = set(), ["/"]
    while waiting:
        if (path := waiting.pop().partition("#")[0]) not in seen:
            seen.add(path)
            waiting += [urljoin(path, each) for each in site.page(path).xpath("//a/@href")]
    templates = {Path(each.name).stem for each in files("starfeed.console.templates").iterdir()}
    reached = {re.match(r"/(\w*)", path)[1] or "overview" for path in seen}
    assert reached == templates - {"base", "parts", "error"}


async def test_the_commands_that_it_gives_mend_what_it_shows(warehouse, site, tmp_path):
    def run(line):
        commands = Commands(tmp_path, database_url=warehouse.url)
        path = {"PATH": f"{Path(sys.executable).parent}:{commands.environment['PATH']}"}
        subprocess.run(
            ["sh", "-ec", line], cwd=tmp_path, env=commands.environment | path, check=True
        )

    key = "-it's $HOME"
    await warehouse.load(product(key, 1, category="A"), product(key, 2, category="B"))
    await warehouse.load(("product", "<product><code>Q</code>"))
    path = f"/member?{urlencode({'dimension': 'product', 'key': key})}"
    run(site.page(path).findtext(".//details/pre"))
    page = site.page(path)
    assert column([page], "category", "Versions") == ["A"]
    assert column([page], "category", "Retracted") == ["B"]
    assert column([site.follow(page, "retractions")], "") == ["stands"]
    run(commands(page)[0])
    assert column([site.page(path)], "category", "Versions") == ["B", "A"]

    save, load, *_ = commands(site.page("/reject?id=1"))
    run(f"{save}; echo '</product>' >> reject-1; {load}")
    assert column([site.page("/member?dimension=product&key=Q")], "valid_to")[0] == "current"


async def test_names_are_shown_as_they_are_spelled(warehouse, site, capsys):
    name = "山田\u3000太郎 می\u200cشود 👩\u200d💻 de\u00a0la"
    await warehouse.load(customer(surname=name, city="a\u202eb"))
    text = site.page("/member?dimension=customer&key=1").text_content()
    print_table("Names", [{"surname": name, "city": "a\u202eb"}])
    for shown in (text, capsys.readouterr().out):
        assert name in shown
        assert "a\\u202eb" in shown


async def test_a_change_that_is_late_within_one_batch_is_marked(warehouse, site):
    await warehouse.load(*(customer(at=at, city=f"C{at}") for at in (1, 3, 2)))
    assert column([site.page("/member?dimension=customer&key=1")], "", "Changes") == [
        "",
        "late",
        "",
    ]
