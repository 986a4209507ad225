"""Tells which of the first messages after a reconnect were committed before it. No I/O.

They are the longest run of redelivered messages that ends exactly at the queue's last commit:

    committed, in doubt   redelivered   skipped
    A B C                 B C D         B C
    A B C                 A B D         nothing: the run stops short of C
    (a clean stop)        B C D         nothing: no commit is in doubt

To skip such a run by mistake leaves every current value right, since it was the last thing applied.
"""

from collections.abc import Iterable

from starfeed.broker.delivery import FINGERPRINT_BYTES, Delivery


def overlap(in_doubt: bytes, received: bytes) -> int:
    """How many of the first fingerprints in `received` are the last ones of `in_doubt`."""
    start = max(0, len(in_doubt) - len(received))
    while received and (start := in_doubt.find(received[:FINGERPRINT_BYTES], start)) >= 0:
        if start % FINGERPRINT_BYTES == 0 and received.startswith(in_doubt[start:]):
            return (len(in_doubt) - start) // FINGERPRINT_BYTES
        start += 1
    return 0


class Redelivery:
    """Is shown a new consumer's deliveries until it has decided, or the queue has no more."""

    def __init__(self, in_doubt: bytes, window: int) -> None:
        """`in_doubt` are the fingerprints of the commits that the broker may still hold."""
        self._in_doubt, self._window = in_doubt, window
        self._received = bytearray()
        self.is_decided = not in_doubt

    def see(self, deliveries: Iterable[Delivery]) -> None:
        for delivery in deliveries:
            if self.is_decided or not delivery.redelivered:
                self.is_decided = True
                return
            if not self._received and delivery.is_from_quorum_queue():
                # It forgets no acknowledgement that has made room in the window. A classic queue
                # that crashes may forget any number.
                self._in_doubt = self._in_doubt[-self._window * FINGERPRINT_BYTES :]
            self._received += delivery.fingerprint()
        # Looking further makes sense only while a longer run could still match.
        self.is_decided = self._received not in self._in_doubt[:-1]

    @property
    def committed(self) -> int:
        return overlap(self._in_doubt, bytes(self._received))
