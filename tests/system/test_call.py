"""A column's `call`, through the commands that need its module and those that don't."""

MODEL = """
[dimensions.c]
queue = "q"
key = "id"
columns = { id.call = "tidying:code", city = {} }
"""


async def test_a_call_runs_in_the_worker_and_reports_need_no_module(starfeed, tmp_path):
    module = tmp_path / "tidying.py"
    module.write_text("def code(text):\n    return {'a': 'A1'}[text]")
    starfeed.use_model(MODEL)
    starfeed("migrate")
    starfeed("publish", "q", "-", input="<c id='a' city='Ayton'/>")
    starfeed("publish", "q", "-", input="<c id='Quirkhaven'/>")
    done = starfeed("run", "--drain")
    assert "Quirkhaven" not in done.stdout + done.stderr
    assert "Ayton" in starfeed("history", "c", "a").stdout

    module.unlink()
    assert "Ayton" in starfeed("history", "c", "A1").stdout
    assert "KeyError" in starfeed.json("rejects", "list")[0]["reason"]
    starfeed("verify")
    starfeed("status")
    for command in (["check"], ["migrate"], ["run"], ["erase", "c", "a"]):
        assert "'tidying:code' can't be imported" in starfeed(*command, code=2).stderr
