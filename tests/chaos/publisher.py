"""A publisher that knows exactly what the broker holds.

A message without an id can't be sent again if its fate is unknown. So each burst is one AMQP
transaction, whose answer confirms all of it, and the broker's faults fall between bursts.
"""

import threading
import time
from contextlib import contextmanager
from itertools import islice

import pika

from tests.chaos.waiting import PATIENCE_SECONDS, wait_for
from tests.support.queues import QUEUES

STEADY_BURST, STEADY_SECONDS = 10, 0.1


class Publisher:
    def __init__(self, url, posts):
        self.confirmed = []
        self.url = url
        self._posts = posts
        self._channel = self._failure = None
        self._lock = threading.RLock()
        self._stopping = threading.Event()

    @contextmanager
    def flowing(self):
        threading.Thread(target=self._flow, daemon=True).start()
        try:
            yield self
        finally:
            self._stopping.set()
        with self.paused():
            self.disconnect()

    @contextmanager
    def paused(self):
        """Inside the block, nothing is unconfirmed."""
        assert self._lock.acquire(timeout=PATIENCE_SECONDS), "the broker confirms nothing"
        try:
            if self._failure:
                raise self._failure
            yield
        finally:
            self._lock.release()

    def send_more(self, count):
        with self.paused():
            self.send(list(islice(self._posts, count)))

    def send(self, burst):
        with self.paused():
            self._channel = self._channel or wait_for(self._connect, "the broker's queues")
            for post in burst:
                properties = pika.BasicProperties(delivery_mode=2, message_id=post.message_id)
                self._channel.basic_publish("", post.queue, post.body.encode(), properties)
            self._channel.tx_commit()
            self.confirmed += burst

    def disconnect(self):
        """Only while paused. The next burst connects again."""
        if self._channel:
            self._channel.connection.close()
            self._channel = None

    def _connect(self):
        parameters = pika.URLParameters(self.url)
        parameters.heartbeat = 0  # It sits idle through the broker's freezes.
        try:
            channel = pika.BlockingConnection(parameters).channel()
            for queue in QUEUES:
                channel.queue_declare(queue, passive=True)
            channel.tx_select()
        except pika.exceptions.AMQPError:
            return None
        return channel

    def _flow(self):
        while True:
            with self._lock:
                if self._stopping.is_set():
                    return
                try:
                    self.send_more(STEADY_BURST)
                except Exception as error:
                    self._failure = error
                    return
            time.sleep(STEADY_SECONDS)
