"""How "module:function" is found."""

import json

import pytest

from starfeed.model.hooks import find_hook, hooks_beside


def found(folder, name):
    with hooks_beside(folder / "model.toml"):
        return find_hook(name)


def test_a_module_beside_the_model_comes_first_and_hides_nothing(tmp_path):
    (tmp_path / "shouting_suffix.py").write_text("SUFFIX = '!'")
    (tmp_path / "json.py").write_text(
        "from shouting_suffix import SUFFIX\ndef dumps(text): return text + SUFFIX"
    )
    assert found(tmp_path, "json:dumps")("a") == "a!"
    assert __import__("json") is json


def test_a_package_beside_the_model_and_an_installed_module(tmp_path):
    (tmp_path / "feed").mkdir()
    (tmp_path / "feed/__init__.py").write_text("WIDTH = 3")
    (tmp_path / "feed/pad.py").write_text("from . import WIDTH\nzeros = lambda t: t.zfill(WIDTH)")
    (tmp_path / "html").mkdir()
    assert found(tmp_path, "feed.pad:zeros")("7") == "007"
    assert found(tmp_path, "html:unescape")("&amp;") == "&"


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("broken", "names no function"),
        ("nowhere:f", "No module named 'nowhere'"),
        ("broken:f", "ZeroDivisionError"),
        ("html:nothing", "html has no function 'nothing'"),
    ],
)
def test_a_hook_that_is_not_there(tmp_path, name, complaint):
    (tmp_path / "broken.py").write_text("1 / 0")
    with pytest.raises(ValueError, match=complaint):
        found(tmp_path, name)


def test_a_stored_model_imports_nothing_until_it_is_called():
    hook = find_hook("nowhere:f")
    with pytest.raises(ValueError, match="can't be imported"):
        hook("text")
