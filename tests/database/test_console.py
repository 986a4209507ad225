"""The console's pages, its search and its errors, and who may ask for them."""

import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import urlencode, urljoin, urlsplit
from xml.sax.saxutils import escape

import asyncpg
import pytest

from starfeed.console import server
from starfeed.console.charts import OTHER, read_trend
from starfeed.operations import search, status
from starfeed.postgres.connection import connected
from starfeed.sandbox.fresh import fresh_database
from tests.support.browser import browsing
from tests.support.harness import Warehouse, customer, eventually, hour, order, xml
from tests.support.ports import closed_port
from tests.support.site import column, console_on, site_fixture, table  # noqa: F401

MARKUP = "<script>document.title='run'</script><img src=x>\"'&amp;"
STORES = """
[dimensions.store]
queue = "store"
record = "store"
key = ["region", "opened"]
[dimensions.store.columns]
region = {}
opened = { type = "date", format = "%d/%m/%Y" }
manager = {}
"""


async def test_a_phones_browser_fits_the_pages_and_shows_markup_as_text(warehouse, site, tmp_path):
    await warehouse.load(customer(at=1, firstname=escape(MARKUP), city=escape(MARKUP)))
    await warehouse.load(customer("not a number"))
    async with browsing(tmp_path, width=390) as browser:
        for path in ("/rejects", "/member?dimension=customer&key=1"):
            page = browser.open(site.url + path)
            window, beyond, reason_or_timeline = browser.evaluate(
                """const box = each => each.getBoundingClientRect();
                   const parts = [...document.querySelectorAll("main, td, svg, input")];
                   return [innerWidth, parts.filter(each => box(each).right > innerWidth).length,
                           box(document.querySelector(".prose, .timeline svg")).width]"""
            )
            assert (window, beyond) == (390, 0)
            assert reason_or_timeline > 300
    assert column([page], "first_name", "Versions") == [MARKUP]
    assert page.findtext(".//title") == "Member · starfeed"
    assert not page.xpath("//script | //img")


async def test_every_page_escapes_and_needs_nothing_from_outside(warehouse, site):
    await warehouse.load(customer(at=1, city=escape(MARKUP)), customer(escape(MARKUP)))
    await warehouse.load(("order", MARKUP + "\0\u202e"), headers={MARKUP: MARKUP})
    asked = urlencode({"dimension": "customer", "column": "city", "text": MARKUP})
    for path in ("/", "/rejects", "/reject?id=1", "/reject?id=2", f"/search?{asked}"):
        page = site.page(path)
        assert "<script>" in page.text_content()
        assert not page.xpath("//script | //img | //*[@style]")
        assert not [link for *_, link, _ in page.iterlinks() if urlsplit(link).netloc]
    assert site.page("/reject?id=2").findtext(".//pre") == MARKUP + "\\x00\\u202e"


async def test_a_member_has_its_versions_changes_and_facts(warehouse, site):
    await warehouse.load(customer(at=0, city="A"), customer(at=20, city="C"), order(1, 15))
    late = await warehouse.load(customer(at=10, city="B"))
    page = site.page("/member?dimension=customer&key=1")
    assert column([page], "city", "Versions") == ["C", "B", "A"]
    assert column([page], "", "Changes") == ["", "late", ""]
    assert [(row[""], row["Rows"]) for row in table(page, "Facts")] == [("v2", "1")]
    spans = [(bar.get("x"), bar.get("width")) for bar in page.find_class("span")]
    assert spans == [("90.0%", "10.0%"), ("46.5%", "43.5%"), ("3.0%", "43.5%")]
    changed = table(site.page(f"/batch?id={late.batch_id}"), "What it changed")
    meaning = "rows that now point at another version of a member"
    assert ["fact_order_line", "repointed", "1", meaning] in [[*row.values()] for row in changed]


async def test_members_without_a_real_version(warehouse, site):
    await warehouse.load(order(1, 1, customer=7), customer(8, at=1, deleted="true"))
    inferred, deleted = (site.page(f"/member?dimension=customer&key={key}") for key in (7, 8))
    assert column([inferred], "valid_to", "Versions") == ["inferred"]
    assert column([deleted], "", "Changes") == ["delete"]


async def test_paging_misses_and_repeats_nothing(warehouse, site):
    for at in range(55):
        await warehouse.load(customer(at=at, city=f"C{at}"), ("order", f"<bad{at}>"))
    cities = [f"C{at}" for at in reversed(range(55))]
    history = list(site.pages("/member?dimension=customer&key=1"))
    assert column(history, "city", "Versions") == column(history, "city", "Changes") == cities
    await warehouse.load(*(customer(n, city="Cork") for n in range(2, 60)))
    found = column(site.pages("/search?dimension=customer&column=city&text=c"), "customer_id")
    assert found == [str(n) for n in range(59, 0, -1)]
    assert column(site.pages("/rejects"), "Reject") == [str(n) for n in range(55, 0, -1)]
    assert column(site.pages("/rejects?queue=customer"), "Reject") == []
    ids = await warehouse.rows("SELECT batch_id::text, source FROM etl.batch ORDER BY -batch_id")
    assert column(site.pages("/batches"), "Batch") == [n for n, _ in ids]
    orders = [n for n, source in ids if source == "order"]
    assert column(site.pages("/batches?source=order"), "Batch") == orders


async def test_a_search_that_runs_out_of_time_goes_on(warehouse, site, monkeypatch):
    monkeypatch.setattr(search, "_SECONDS", 0)
    monkeypatch.setattr(search, "_STRIDE", 2)
    await warehouse.load(*(customer(n, city="5%" if n % 3 == 0 else "55") for n in range(10)))
    pages = list(site.pages("/search?dimension=customer&column=city&text=5%25"))
    assert len(pages) > 2
    assert sorted(column(pages, "customer_id")) == ["0", "3", "6", "9"]


async def test_a_composite_key_in_the_stored_model(database):
    await database.migrate(STORES)
    await database.load(("store", xml("store", region="N/&amp;", opened="03/04/2024", manager="M")))
    with console_on(database.url) as site:
        found = site.page("/search?dimension=store&column=manager&text=m")
        assert len(found.xpath("//input[@name='key']")) == 2
        typed = "/member?dimension=store&key=N/%26&key=03/04/2024"
        for path in (typed, "/" + found.xpath("//td/a/@href")[0]):
            assert column([site.page(path)], "manager", "Versions") == ["M"]
        site.page("/member?dimension=store&key=N", 400)
        site.page("/member?dimension=store&member=[1,2]", 400)


async def test_the_trend_sums_messages_and_follows_each_queues_age(warehouse):
    for source, minute, messages in (
        *(("product", -120, 1), ("customer", -10, 1), ("customer", 1.25, 3)),
        *(("customer", 1.5, 4), ("order", 30, 5), ("load", 30, 9)),
    ):
        await warehouse.rows(
            """INSERT INTO etl.batch (source, started_at, finished_at, messages, repeats, rejects,
               skipped) VALUES ($1, $2, $2, $3, 0, 0, 0)""",
            *(source, hour(minute / 60), messages),
        )
    await warehouse.rows("DELETE FROM etl.batch WHERE source = 'migrate'")
    trend = await read_trend(warehouse.connection, warehouse.star, hour(1), timedelta(hours=1))
    busy = {name: {s: n for s, n in enumerate(each) if n} for name, each in trend.messages.items()}
    assert busy == {"customer": {1: 7}, "product": {}, "order": {30: 5}, OTHER: {30: 9}}
    assert trend.ages["customer"][:3] == [660, 30, 90]
    assert trend.ages["order"][29:31] == [None, 60]
    assert trend.ages["product"][-1] == 3 * 3600


def test_requests_that_are_refused(site):
    for host, code in (("localhost:1", 200), ("[::1]", 200), ("localhost.example", 421), ("", 421)):
        response, _ = site.ask("/", Host=host)
        assert response.status == code
        assert response.getheader("Cache-Control") == "no-store"
        assert "default-src 'none'" in response.getheader("Content-Security-Policy")
    assert site.ask("/", "POST")[0].status == 405
    assert site.ask("/style.css")[0].getheader("Content-Type").startswith("text/css")
    for path in ("/metrics", "/reject?id=9", "/batch?id=9", "/member?dimension=customer&key=9"):
        site.page(path, 404)
    for path in (
        *("/?window=1y", "/batches?before=-1", f"/reject?id={2**63}", "/rejects?reason=%00"),
        *("/member?dimension=customer&key=x", "/search?dimension=customer&column=x&text=x"),
    ):
        site.page(path, 400)


async def test_it_holds_few_connections_however_many_pages_wait(warehouse, site, monkeypatch):
    monkeypatch.setattr(server, "_WAIT_SECONDS", 0.3)
    await warehouse.connection.execute("BEGIN; LOCK etl.batch")
    with ThreadPoolExecutor(6) as tabs:
        answers = [tabs.submit(site.ask, "/batches") for _ in range(6)]
        await eventually(lambda: sum(answer.done() for answer in answers) == 2)
        assert site.ask("/style.css")[0].status == 200
        await warehouse.connection.execute("COMMIT")
    assert sorted(answer.result()[0].status for answer in answers) == [200] * 4 + [503] * 2


def test_a_long_key_is_served_and_not_logged(site, caplog):
    caplog.set_level(logging.DEBUG)
    site.page(f"/search?dimension=customer&column=city&text=Secret{'%C3%BC' * 2000}")
    assert "Secret" not in caplog.text


async def test_its_sessions_cannot_write(warehouse):
    async with status.read_only(warehouse.url) as connection:
        with pytest.raises(asyncpg.ReadOnlySQLTransactionError):
            await connection.execute("DELETE FROM etl.batch")


def test_an_outage_is_a_plain_page():
    with closed_port() as port, console_on(f"postgresql://u:hush@127.0.0.1:{port}/d") as site:
        text = site.page("/", 503).text_content()
    assert "PostgreSQL is unavailable" in text
    assert "hush" not in text


def searched(site, text, **query):
    page = site.page(f"/search?{urlencode({'dimension': 'customer', 'text': text, **query})}")
    return [(row["customer_id"], row["State"]) for row in table(page, "Members")]


@pytest.mark.parametrize("locale", ["'C'", "'C.UTF-8'", "'C' ENCODING 'SQL_ASCII'"])
async def test_search_ignores_letter_case_whatever_the_locale(servers, locale):
    names = ["Müller", "Straße", "Οδυσσέας", "İzmir", "a.c (x)"]
    with fresh_database(servers.postgres.url, f"TEMPLATE template0 LOCALE {locale}") as url:
        async with connected(url) as connection:
            warehouse = Warehouse(url, connection)
            await warehouse.migrate()
            await warehouse.load(*(customer(n, surname=name) for n, name in enumerate(names)))
            await warehouse.load(("order", "<bad"), customer("Ärger"))
        with console_on(url) as site:
            for n, text in enumerate(["MÜLLER", "STRASSE", "ΟΔΥΣΣΈΑΣ", "izmir", "A.C ("]):
                assert searched(site, text) == [(str(n), "current")]
            assert searched(site, "Mu\u0308ller") == [("0", "current")]
            assert searched(site, "M.ller") == searched(site, "Möller") == []
            for text, kind in (("Malformed", "malformed"), ("äRGER", "bad_value")):
                found = site.page(f"/rejects?{urlencode({'reason': text})}")
                assert column([found], "Kind") == [kind]


async def test_search_lists_members_with_their_state_and_the_exact_key_first(warehouse, site):
    await warehouse.load(*(customer(n, at, city=f"C{at}") for n in (7, 17, 27) for at in (1, 2)))
    await warehouse.load(customer(17, 3, deleted="true"), order(1, 1, customer=77))
    assert searched(site, "7", column="customer_id") == [
        *(("7", "current"), ("77", "inferred"), ("27", "current"), ("17", "deleted"))
    ]


def test_a_mistyped_address_has_its_style_and_a_mistyped_key_stays_on_the_form(site):
    for path in ("/batches/", "/member/1", "/a/b/c"):
        page = site.page(path, 404)
        for link in page.xpath("//link/@href | //nav/a/@href"):
            assert site.ask(urljoin(path, link))[0].status == 200
    for path, code, words in (
        ("/member?dimension=customer&key=1O", 400, "is not a number"),
        ("/fact?table=fact_order_line&key=1O", 404, "has no fact with that key"),
    ):
        page = site.page(path, code)
        assert words in page.find_class("notice")[0].text
        assert page.xpath("//input[@name='key'][@value='1O']")
