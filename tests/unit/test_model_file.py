"""Mistakes in the model file, its reference page, and the commands that need no server."""

import json
import re
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from starfeed.errors import ConfigError
from starfeed.formats.readers import Readers
from starfeed.model import file
from starfeed.model.load import builtin_text, parse_model, stored_model
from starfeed.settings import Settings
from tests.support.checkout import ROOT
from tests.support.harness import START, Commands, customer, order
from tests.support.reading import envelope

MODEL = """
dimensions.c.queue = "q"
dimensions.c.key = "id"
dimensions.c.columns.id = {}
facts.f.queue = "q"
facts.f.key = "n"
facts.f.as_of = "day"
facts.f.columns.n = {}
facts.f.columns.day.type = "date"
facts.f.columns.c.dimension = "c"
"""
V = "dimensions.c.columns.v"
KEYS = sorted(
    {
        field.alias or name
        for section in vars(file).values()
        if isinstance(section, type) and issubclass(section, file.Section)
        for name, field in section.model_fields.items()
    }
)


def changed(*lines):
    """MODEL with these lines in place of those that set the same keys."""
    entries = dict(line.split(" = ", 1) for line in [*MODEL.strip().splitlines(), *lines])
    return "\n".join(f"{key} = {value}" for key, value in entries.items())


@pytest.mark.parametrize(
    ("line", "place", "fix"),
    [
        ("dimension = {}", "top level", "did you mean 'dimensions'"),
        (f"{V}.tpye = 1", V, "did you mean 'type'"),
        ('dimensions.c.time = { form = "x" }', "dimensions.c.time", "did you mean 'from'"),
        ("facts.f.lines.columns = {}", "facts.f.lines", "'record' is missing"),
        (f"{V} = text", "line 10", "Invalid value"),
        (f'{V} = "text"', V, "write it as a table"),
        (f'{V}.type = "int"', V, "integer, bigint"),
        (f"{V}.scd = 3", V, "previous = true"),
        (f"{V}.inferred = [1]", f"{V}.inferred:", "write one text"),
        (f'{V}.inferred = "\\u0000"', V, "NUL"),
        (f'{V}.dimension = "cc"', V, "did you mean 'c'"),
        (
            f'{V}.dimension = "d"\n'
            'dimensions.d = { key = ["n"], columns = { n = {}, c.dimension = "c" } }',
            "a cycle of references",
            "make one of them a plain column",
        ),
        (f'{V}.dimension = "c"\n{V}.follow = "versions"', V, "its own latest version"),
        (f"{V}{'x' * 63} = {{}}", V, "shorten it by 1"),
        ("dimensions.c.columns.valid_to = {}", "columns.valid_to", "rename it"),
        ("facts.f.columns.c_key = {}", "facts.f.columns.c_key", "the one that 'c' makes"),
        (f'{V}.from = "a///b"', V, "write it like a/b"),
        (f'{V}.from = "count(a)"', V, "write it like a/b"),
        (f"{V}.from = \"a[b!='c']\"", V, "write it like a/b"),
        (f'{V}.from = "a |"', V, "each side"),
        (f'{V}.from = "{{a}}-{{b"', V, "not a template"),
        (f'{V}.from = "$routingkey"', V, "$routing_key"),
        ('dimensions.c.where = { "$headers" = "x" }', "dimensions.c.where", "$headers/NAME"),
        ('dimensions.c.record = "$root"', "dimensions.c.record", "must name an element"),
        ('dimensions.c.time = "a/"', "dimensions.c.time", "not a path"),
        ('dimensions.c.time = { case = "lower" }', "dimensions.c.time", "'from' is missing"),
        (f'{V} = {{ from = "a", value = "b" }}', V, "from has no effect"),
        (f'{V} = {{ type = "integer", value = "b" }}', V, "not a number"),
        (f'{V}.separator = ";"', V, "separator has no effect"),
        (f'{V} = {{ from = "{{a}}{{b}}", many = "join" }}', V, "many has no effect"),
        (f'{V} = {{ type = "integer", case = "lower" }}', V, "case has no effect"),
        (f'{V} = {{ map = {{ a = "b" }}, max_length = 1 }}', V, "max_length has no effect"),
        ("dimensions.c.columns.id = { scd = 1 }", "columns.id", "scd has no effect"),
        ("facts.f.columns.n = { required = false }", "columns.n", "required has no effect"),
        ('warehouse.clock_change = "later"', "warehouse.clock_change", "set the timezone"),
        (f'{V}.many = "sum"', V, "set the column's type"),
        (f"{V}.min = 1", V, "set the column's type"),
        (f'{V} = {{ type = "integer", min = 2, max = 1 }}', V, "swap them"),
        (f'{V} = {{ type = "bigint", format = "epoch s" }}', V, "for dates and times"),
        (f'{V} = {{ null = ["-"], keep = ["-"] }}', V, "both null and keep"),
        (f'{V}.pattern = "\\d+"', "line 10", "single quotes"),
        (f'{V}.pattern = "\\bx"', V, "single quotes"),
        (f'{V}.from = \u00a0"a"', "line 10", "no-break space"),
        (f"{V}.from = \u201ca\u201d", "line 10", "left double quotation mark"),
        (f'{V}.pattern = "("', V, "not a regular expression"),
        (f'{V}.replace = ["a", "b"]', V, "list of pairs"),
        (f'{V}.replace = [["a"]]', V, "write a pair"),
        (f'{V}.replace = [["(a)", "$1"]]', V, "write a group as"),
        (f"{V}.replace = [['a', '\\2']]", V, "no replacement"),
        (f'{V}.call = "nowhere:f"', V, "beside the model file"),
        (f"{V}.from = \"..[@a='b']/c\"", V, "follows an element"),
        (f'{V}.from = ["a", "b"]', V, "composite key"),
        (f'{V}.format = "day first"', V, "set the column's type"),
        (f'{V} = {{ type = "date", format = "dd/MM/yyyy" }}', V, "%d/%m/%Y"),
        (f'{V} = {{ type = "date", format = "%d/%m" }}', V, "with a year"),
        (f'{V} = {{ type = "timestamptz", format = "%Y%m%d%H%MZ" }}', V, "write %z"),
        (f'{V} = {{ type = "integer", map = {{ a = "b" }} }}', V, "not a number"),
        (f'{V}.scope = "version"', V, "needs scd = 1"),
        (f'{V}.on_change = "reject"', V, "needs scd = 0"),
        (f"{V}.date_key = true", V, 'needs type = "date"'),
        (f'{V}.sql = "1"', V, "takes a type"),
        ('dimensions.c.key = "idd"', "dimensions.c.key", "did you mean 'id'"),
        ('dimensions.c.record = "@c"', "dimensions.c.record", "must name an element"),
        ("dimensions.c.where.op = []", "dimensions.c.where.op", "at least one"),
        ('dimensions.c.max_future = "soon"', "dimensions.c.max_future", '"2 days"'),
        ("dimensions.c.max_future = -1", "dimensions.c.max_future", '"2 days"'),
        ('facts.f.as_of = "n"', "facts.f.as_of", 'type = "timestamptz"'),
        ('warehouse.timezone = "Europe/Berln"', "warehouse.timezone", "'Europe/Berlin'"),
        ('warehouse.schema = "pg_dw"', "warehouse.schema", "choose another"),
        ("queues.qq = {}", "queues.qq", "did you mean 'q'"),
        ('queues.q.routing_key = "a"', "queues.q", "needs an exchange"),
        ('queues.q.encoding = "ansi"', "queues.q", "utf-8"),
        ('queues.q.ordering = "event_time"', "dimensions.c", "needs its time"),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_fix(line, place, fix):
    with pytest.raises(ConfigError) as caught:
        parse_model(changed(line))
    assert place in str(caught.value)
    assert fix in str(caught.value)


@pytest.mark.parametrize(
    "line",
    [
        f'{V}.from = "$price"',
        f'{V}.from = "a{{b"',
        'dimensions.c.record = "c|"',
        "dimensions.c.columns.id = { scd = 1 }",
    ],
)
def test_a_stored_model_resolves_though_its_file_would_now_be_refused(line):
    with pytest.raises(ConfigError):
        parse_model(changed(line))
    assert "dim_c" in stored_model(json.dumps(tomllib.loads(changed(line)))).tables


PLACES = ["warehouse", "queues.q", "dimensions.c", "facts.f", "facts.f.lines", V]
PLACES += ["dimensions.c.time", "dimensions.c.columns.id", "facts.f.columns.c"]
VALUES = ["true", "0", "-1", "1e400", "nan", "2024-03-05", "10:00:00", "0001-01-01T00:00:00"]
VALUES += ["[]", '["id", "id"]', "[[1]]", "{}", '{ a = "b" }', "{ a = {} }", '{ from = "id" }']
VALUES += [
    f'"{text}"' for text in ("", "c", "id", "..", "date", "%", "é", "\\u0000", "9" * 30 + "y")
]
VALUES += ['"{id}|{n?}"', '"a | $root"', '"/"', '"count"', '"epoch s"', '[["a", "b"]]']
LINES = st.builds("{}.{} = {}".format, *map(st.sampled_from, (PLACES, KEYS, VALUES)))


@settings(max_examples=400)
@given(st.lists(LINES, min_size=1, max_size=2))
def test_a_mutated_model_works_or_is_refused(lines):
    try:
        star = parse_model(changed(*lines))
    except ConfigError as error:
        assert str(error).startswith("model: ")
        return
    assert stored_model(star.file.stored()).tables.keys() == star.tables.keys()
    for queue in star.queues:
        assert (
            Readers(star, Settings()).decode(envelope(queue, "<other/>"), START).kind == "no_record"
        )


def test_the_reference_page_has_every_key():
    docs = ROOT / "docs"
    page = "".join((docs / name).read_text(encoding="utf-8") for name in ("model.md", "values.md"))
    documented = re.findall(r"(?:^\| `|`\[)(\w+)", page, re.MULTILINE)
    assert {"scd", "from", "facts"} < set(KEYS)
    assert set(KEYS) - set(documented) == set()


def test_init_writes_a_valid_model_and_overwrites_none(tmp_path):
    path = tmp_path / "shop.toml"
    starfeed = Commands(tmp_path, model=path)
    starfeed("init", path)
    assert path.read_text() == builtin_text()
    assert starfeed.json("check")["tables"][-1]["columns"].endswith("amount")
    path.write_text(changed(f"{V}.tpye = 1"))
    starfeed("init", path, code=2)
    (line,) = starfeed("check", code=2).stderr.splitlines()
    assert f"{path}: {V}: unknown key 'tpye'" in line


def test_check_shows_records_and_rejections(tmp_path):
    starfeed, bad = Commands(tmp_path), tmp_path / "bad.xml"
    bad.write_text(customer("x")[1])
    shown = starfeed("check", "customer", "-", bad, input=customer(city="Bonn", fax=1)[1], code=1)
    for text in ("Bonn", "doesn't read customer/fax", "bad.xml: rejected", "'x' is not a number"):
        assert text in shown.stdout
    good = tmp_path / "good.xml"
    good.write_text(order(5, 0, lines=[("P", "2.0", "9,99")])[1])
    (record,) = starfeed.json("check", "order", good)[0]["records"]
    assert record["lines"] == [{"product_code": "P", "quantity": 2, "unit_price": "9.99"}]
