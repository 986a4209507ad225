"""Small feeds in the shapes of real ones give their results in any order and batching."""

import gzip
import tomllib
from pathlib import Path
from random import Random

import pytest

from tests.support.histories import batched
from tests.support.models import assert_sound

CASES = sorted(Path(__file__).parents[1].glob("support/cases/*.toml"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
async def test_a_case_gives_its_rows(database, subtests, path):
    case = tomllib.loads(path.read_text())
    for seed in range(6):
        with subtests.test(seed=seed):
            await database.reset(case["model"])
            rng, messages = Random(seed), case["messages"]
            messages = rng.sample(messages, len(messages)) if seed else messages
            for batch in batched(rng, messages):
                await database.load(*map(_message, batch))
            for sql, rows in case["expect"].items():
                assert await database.printed(sql) == rows
            await assert_sound(database, case.get("rejects", 0))


def _message(message):
    body = message["body"].encode()
    body = gzip.compress(body) if message.get("gzip") else body
    given = message.get("properties", {}).items()
    return message["queue"], body, {{"type": "message_type"}.get(k, k): v for k, v in given}
