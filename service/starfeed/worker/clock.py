"""The database's clock, by which messages are timed. A worker's own may be wrong."""

from datetime import datetime, timedelta

from starfeed.broker.delivery import ticks
from starfeed.model.times import EPOCH, TICK


class Clock:
    def __init__(self, reading: datetime) -> None:
        """`reading` is the database's time, as it has just given it."""
        self._offset = (reading - EPOCH) // TICK - ticks()

    def correct(self, reading: datetime, asked: int) -> None:
        """The database gave `reading` at some moment since `asked`, which bounds the offset."""
        moment = (reading - EPOCH) // TICK
        self._offset = min(max(self._offset, moment - ticks()), moment - asked)

    def at(self, moment: int) -> datetime:
        return EPOCH + timedelta(0, 0, moment + self._offset)
