"""What `check` says of paths that match nothing, and of elements that nothing reads."""

import pytest

from tests.support.harness import Commands

MODEL = """
[dimensions.buyer]
queue = "q"
record = "Buyer"
key = "id"
time = "../@Sent"
columns = { id = {}, city.from = "Adress/Town", fax = {}, name = {} }

[facts.sale]
queue = "q"
record = "Orders"
key = "n"
as_of = "day"
columns = { n = {}, day.type = "date" }
lines = { record = "Lines/Item", columns.quantity.from = "Qty" }
"""
BUYER = '<e SentAt="2024-03-05"><Buyer Id="1"><Address><Town>A</Town></Address>{}</Buyer>{}</e>'


@pytest.fixture
def check(tmp_path):
    (model := tmp_path / "model.toml").write_text(MODEL)

    def run(*bodies, code=0):
        files = [tmp_path / f"{number}.xml" for number in range(len(bodies))]
        for file, body in zip(files, bodies, strict=True):
            file.write_text(body)
        return Commands(tmp_path, model=model)("check", "q", *files, code=code).stdout.splitlines()

    return run


def test_what_matched_nothing_in_any_file_is_named_with_the_nearest_unread_path(check):
    lines = check(BUYER.format("", "<Order n='1'/>"), BUYER.format("<Name/>", ""))
    assert lines[-4:] == [
        "dim_buyer: city matched nothing at Adress/Town; did you mean Address/Town?",
        "dim_buyer: fax matched nothing at fax",
        "dim_buyer: time matched nothing at ../@Sent; did you mean ../@SentAt?",
        "fact_sale got no record from Orders; did you mean Order?",
    ]


def test_a_rejected_message_gets_its_suggestions_too(check):
    lines = check("<Orders n='1' day='2024-03-05'><Items><Item Qty='1'/></Items></Orders>", code=1)
    assert "has no line at Lines/Item" in lines[0]
    assert "fact_sale: lines matched nothing at Lines/Item; did you mean Items/Item?" in lines


def test_many_unread_paths_are_listed_one_a_line_and_cut_short(check):
    lines = check(BUYER.format("".join(f"<x{n}>1</x{n}>" for n in range(500)), ""))
    assert "  e/Buyer/x0" in lines
    assert "  and 461 more, which --json lists" in lines
    assert len(lines) < 60
