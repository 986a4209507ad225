"""How `load` splits a JSON array into its items."""

import io
import json

from starfeed.operations.backfill import jsonstream
from tests.support.memory import peak_below


def test_an_array_is_split_wherever_its_windows_end(monkeypatch):
    items = ['{"a": "]\\"\\u00e9,", "b": [true, null]}', "-12.5e+10", "-Infinity", '"x"', "[]"]
    text = "[ " + " ,\n".join(items) + "]"
    for window in range(1, len(text)):
        monkeypatch.setattr(jsonstream, "_WINDOW", window)
        pieces = jsonstream.Values(io.StringIO(text), 1000)
        assert [(each.line, each.text) for each in pieces] == list(enumerate(items, 1))


def test_an_array_is_read_in_flat_memory(tmp_path):
    path = tmp_path / "large.json"
    path.write_text(json.dumps([{"v": "x" * 2000}] * 10_000))
    with peak_below(megabytes=2), path.open() as file:
        assert sum(1 for _ in jsonstream.Values(file, 2**24)) == 10_000
