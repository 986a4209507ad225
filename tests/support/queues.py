"""The built-in model's queues, for tests that publish before any command has run."""

QUEUES = ("customer", "product", "order")


def declare_queues(starfeed):
    with starfeed.channel() as channel:
        for queue in QUEUES:
            channel.queue_declare(queue, durable=True, arguments={"x-queue-type": "quorum"})
