"""The model and the scaler in deploy/kubernetes."""

import re

import pytest

from starfeed.model.load import parse_model
from tests.support.checkout import ROOT
from tests.support.harness import order

_DEPLOYED = (ROOT / "deploy/kubernetes/model.toml").read_text()
_SCALED = re.sub(r"^# (?=\[queues|ordering)", "", _DEPLOYED, flags=re.M)


def test_the_scaler_watches_the_shared_queues_of_the_deployed_model():
    scaler = (ROOT / "deploy/kubernetes/keda/scaler.yaml").read_text()
    queues = parse_model(_SCALED).queues
    shared = [name for name, queue in queues.items() if queue.ordering == "event_time"]
    assert re.findall(r"queueName: (\w+)", scaler) == shared


@pytest.mark.parametrize(
    ("model", "times"), [(_DEPLOYED, [None] * 3), (_DEPLOYED, [3, 1, 2]), (_SCALED, [3, 1, 2])]
)
async def test_the_deployed_model_keeps_each_orders_last_amendment(database, model, times):
    await database.migrate(model)
    for number, at in enumerate(times, 1):
        await database.load(*(order(id, 0, at=at, status=at or number) for id in range(100)))
    assert await database.rows("SELECT status, count(*) FROM dw.fact_order GROUP BY 1") == [
        ("3", 100)
    ]
