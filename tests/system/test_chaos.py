"""The short form of `make chaos`: each kind of fault once, but for the slowest."""

from tests.chaos.plan import LONE_BROKER
from tests.chaos.run import run
from tests.chaos.setups import lone_broker


def test_nothing_is_lost_or_doubled_under_faults(own_servers, tmp_path):
    shares = {
        kind: 1
        for kind in LONE_BROKER
        if kind.action != "long freeze" and not (kind.target == "rabbitmq" and kind.moment)
    }
    with lone_broker(own_servers) as setup:
        figures = run(setup, tmp_path, shares, seed=1)

    assert len(figures.faults) == 23
    assert set(figures.messages) == {
        *("timed", "untimed", "untimed with id", "retry", "bad"),
        *("long snapshot", "short snapshot", "past", "bad hours", "erased"),
    }
    assert figures.cut_short
    assert figures.repeats >= figures.messages["retry"]
