"""Queues that tests declare themselves."""

QUEUES = ("customer", "product", "order")


def declare(starfeed, arguments, queue="customer"):
    with starfeed.channel() as channel:
        channel.queue_declare(queue, durable=True, arguments=arguments)


def quorum(delivery_limit=1000):
    return {"x-queue-type": "quorum", "x-delivery-limit": delivery_limit}


def declare_queues(starfeed):
    """The built-in model's, for tests that publish before any command has run."""
    with starfeed.channel() as channel:
        for queue in QUEUES:
            channel.queue_declare(queue, durable=True, arguments={"x-queue-type": "quorum"})
