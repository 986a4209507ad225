"""The short form of `make chaos`: each kind of fault once, but for the long freezes."""

from tests.chaos.run import run


def test_nothing_is_lost_or_doubled_under_faults(own_servers, tmp_path):
    figures = run(own_servers, tmp_path, count=9, seed=1)

    assert len(figures.faults) == 9
    assert set(figures.messages) == {"timed", "untimed", "untimed with id", "retry", "bad"}
    assert figures.repeats >= figures.messages["retry"]
