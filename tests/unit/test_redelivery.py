"""Redelivery as a state machine: any traffic, stops, crashes and lost acknowledgements."""

from dataclasses import dataclass

from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from pamqp.commands import Basic

from starfeed.broker.delivery import Delivery, digest
from starfeed.worker.redelivery import Redelivery, overlap

WINDOW = 3
# These also match each other at offsets that are not whole fingerprints.
FINGERPRINTS = st.lists(st.sampled_from([b"aaaaaaaa", b"aaaabbbb", b"bbbbaaaa"]), max_size=8)
# A member and its value. A list may come several times, as snapshots do.
TRAFFIC = st.lists(st.sampled_from([b"x1", b"x2", b"y1", b"y2"]), min_size=1, max_size=5)


@given(FINGERPRINTS, FINGERPRINTS)
def test_the_overlap_is_the_longest_start_that_ends_at_the_last_commit(known, received):
    longest = max(n for n in range(len(known) + 1) if known[len(known) - n :] == received[:n])
    assert overlap(b"".join(known), b"".join(received)) == longest


@dataclass
class Message:
    body: bytes
    returned: bool = False


def current(bodies):
    return {body[:1]: body[1:] for body in bodies}


class QueueAndWorker(RuleBasedStateMachine):
    """The queue holds `messages[taken:]`. The worker has dealt with `messages[:done]`."""

    @initialize(is_quorum=st.booleans(), is_distinct=st.booleans())
    def start(self, is_quorum, is_distinct):
        self.is_quorum, self.is_distinct = is_quorum, is_distinct
        self.messages, self.applied, self.in_doubt = [], [], b""
        self.taken = self.done = 0
        self.to_skip = None  # until a new consumer has decided
        self.has_crashed = False

    def delivery(self, message):
        counted = {"x-delivery-count": 1} if self.is_quorum and message.returned else None
        properties = Basic.Properties(headers=counted)
        return Delivery(0, message.returned, "", properties, message.body, digest(message.body), 0)

    @rule(bodies=TRAFFIC, times=st.integers(1, 3))
    def publish(self, bodies, times):
        for body in bodies * times:
            serial = b" %d" % len(self.messages) if self.is_distinct else b""
            self.messages.append(Message(body + serial))

    def decide(self, size):
        redelivery, seen = Redelivery(self.in_doubt, WINDOW), self.taken
        while not redelivery.is_decided and (batch := self.messages[seen : seen + size]):
            assert not self.is_quorum or seen < self.taken + WINDOW, "widening would reorder it"
            redelivery.see(map(self.delivery, batch))
            seen += len(batch)
        return redelivery.committed

    @rule(size=st.integers(1, WINDOW), is_acknowledged=st.booleans())
    def commit(self, size, is_acknowledged):
        if self.to_skip is None:
            self.to_skip = self.decide(size)
        for message in self.messages[self.done : min(self.done + size, self.taken + WINDOW)]:
            self.done += 1
            if self.to_skip:
                self.to_skip -= 1
            else:
                self.applied.append(message.body)
                self.in_doubt += digest(message.body)
        if is_acknowledged:
            self.taken = self.done

    def disconnect(self, count=WINDOW):
        for message in self.messages[self.taken : self.taken + count]:
            message.returned = True
        self.done, self.to_skip = self.taken, None

    @rule()
    def stop(self):
        self.taken = self.done
        if self.to_skip == 0:
            self.in_doubt = b""
        self.disconnect()

    @rule()
    def crash(self):
        self.has_crashed = True
        self.disconnect()

    @precondition(lambda self: not self.is_quorum)
    @rule(forgotten=st.integers(0, 3 * WINDOW))
    def crash_the_broker(self, forgotten):
        """A classic queue forgets its last acknowledgements, and calls all it has redelivered."""
        self.has_crashed = True
        if self.is_distinct:  # What a clean stop had settled is applied again.
            forgotten = min(forgotten, len(self.in_doubt) // 8 - len(self.applied) + self.taken)
        self.taken = max(0, self.taken - max(0, forgotten))
        self.disconnect(len(self.messages))

    @invariant()
    def the_history_is_exact_unless_a_crash_left_room_for_doubt(self):
        if self.is_distinct or not self.has_crashed:
            assert self.applied == [each.body for each in self.messages[: len(self.applied)]]

    def teardown(self):
        if not hasattr(self, "messages"):
            return
        while self.taken < len(self.messages):
            self.commit(WINDOW, True)
        published = [message.body for message in self.messages]
        assert current(self.applied) == current(published)
        assert self.applied == published or (self.has_crashed and not self.is_distinct)


TestQueueAndWorker = QueueAndWorker.TestCase
TestQueueAndWorker.settings = settings(max_examples=200, stateful_step_count=30)
