"""`migrate`, `publish` and `demo`, and how commands fail."""

import pytest

from starfeed.sandbox.traffic import generate
from tests.support.harness import Commands
from tests.support.ports import closed_port
from tests.support.queues import QUEUES

RELATIONS = """SELECT oid::regclass::text, oid, xmin FROM pg_class
               WHERE relnamespace::regnamespace::text IN ('dw', 'etl') ORDER BY 1"""


def take_all(starfeed, queue):
    """The bodies that wait in a queue, all of which must be persistent."""
    bodies = []
    with starfeed.channel() as channel:
        while (got := channel.basic_get(queue, auto_ack=True))[0]:
            assert got[1].delivery_mode == 2
            bodies.append(got[2])
    return bodies


def only_line(done):
    assert len(done.stderr.splitlines()) == 1, done.stderr
    assert done.stdout == ""
    return done.stderr


async def test_migrate_makes_tables_and_queues_once(starfeed, database):
    assert "CREATE TABLE dw.dim_customer" in starfeed("migrate", "--sql").stdout.replace('"', "")
    assert await database.rows(RELATIONS) == []
    starfeed("migrate")
    relations = await database.rows(RELATIONS)
    assert {name for name, *_ in relations} >= {
        *("dw.dim_customer", "dw.dim_customer_current", "dw.dim_product", "dw.dim_product_current"),
        *("dw.dim_date", "dw.fact_order_line", "etl.batch", "etl.batch_table", "etl.reject"),
    }
    assert [starfeed.waiting(queue) for queue in QUEUES] == [0, 0, 0]
    assert "up to date" in starfeed("migrate").stdout
    assert await database.rows(RELATIONS) == relations


def test_publish_sends_files_and_standard_input_as_they_are(starfeed, tmp_path):
    bodies = ["<customer>é\r\n</customer>".encode("utf-16"), b"<piped/>", b"not XML"]
    first, last = tmp_path / "first.xml", tmp_path / "last.xml"
    first.write_bytes(bodies[0])
    last.write_bytes(bodies[2])
    starfeed("publish", "customer", first, "-", last, input="<piped/>")
    assert take_all(starfeed, "customer") == bodies


def test_publish_generates_the_traffic_of_its_seed(starfeed):
    starfeed("publish", "--generate", 30, "--seed", 5)
    taken = {queue: take_all(starfeed, queue) for queue in QUEUES}
    assert sum(map(len, taken.values())) == 30
    assert taken == {q: [body for to, body in generate(30, 5) if to == q] for q in QUEUES}


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["migrate"], "STARFEED_DATABASE_URL"),
        (["migrate", "--model", "missing.toml"], "missing.toml"),
        (["publish", "customer", "missing.xml"], "missing.xml"),
        (["run", "--batch-size", "0"], "STARFEED_BATCH_SIZE"),
    ],
)
def test_bad_usage_exits_2_with_one_line(tmp_path, arguments, named):
    assert named in only_line(Commands(tmp_path)(*arguments, code=2))


def test_a_queue_that_the_model_lacks_exits_2_with_one_line(starfeed):
    assert "invoice" in only_line(starfeed("run", "--drain", "--queue", "invoice", code=2))


@pytest.mark.parametrize(
    ("arguments", "scheme", "server"),
    [
        (["migrate", "--database-url"], "postgresql", "postgresql"),
        (["publish", "--generate", "1", "--amqp-url"], "amqp", "rabbitmq"),
    ],
)
def test_a_server_that_is_away_exits_1_with_one_line(tmp_path, arguments, scheme, server):
    with closed_port() as port:
        url = f"{scheme}://loader:Secretword@127.0.0.1:{port}/dw"
        line = only_line(Commands(tmp_path)(*arguments, url, code=1))
    assert server in line.lower()
    assert "Secretword" not in line


def test_demo_tells_the_story(tmp_path):
    def has(chapter, *words):
        return any(all(word in line for word in words) for line in chapter.lower().splitlines())

    rest, chapters = Commands(tmp_path)("demo").stdout, []
    for number in range(6, 0, -1):
        rest, _, chapter = rest.rpartition(f"\n{number}. ")
        chapters.insert(0, chapter.partition("\n\n")[2])
    versions, early, arrival, late, bad, mended = chapters
    assert has(versions, "spider", "new york", "2024-06-01", "false")
    assert has(versions, "spider", "los angeles", "true")
    assert has(versions, "clarke", "kansas", "true")
    assert not has(versions, "parker")
    assert has(early, "1001", "new york")
    assert has(early, "1900-01-01")
    assert has(arrival, "gotham")
    assert not has(arrival, "1900-01-01")
    assert has(late, "1001", "chicago")
    assert has(bad, "quantity", "two")
    assert has(bad, "1004", "kansas")
    assert not has(bad, "1003", "kansas")
    assert has(mended, "spider", "chicago", " il ")
    assert has(mended, "1004", "kansas")
    assert not has(mended, "nowhere")


def test_a_terminal_that_has_only_ascii_gets_escapes(starfeed):
    starfeed.environment["PYTHONIOENCODING"] = "ascii"
    body = "<customer><id>1</id><surname>M&#252;ller</surname></customer>"
    assert r"M\xfcller" in starfeed("check", "customer", "-", input=body).stdout
