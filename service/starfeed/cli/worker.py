"""`run`."""

from typing import Annotated

from typer import Option

from starfeed.cli import options as flag
from starfeed.cli.options import configure


def run(
    queue: Annotated[list[str] | None, Option(help="Only this queue. Repeatable.")] = None,
    drain: Annotated[bool, Option("--drain", help="Exit once the queues are empty.")] = False,
    database_url: flag.DatabaseUrl = None,
    amqp_url: flag.AmqpUrl = None,
    model: flag.Model = None,
    metrics_address: flag.MetricsAddress = None,
    batch_size: flag.BatchSize = None,
    processes: flag.Processes = None,
    key_range: flag.KeyRange = None,
) -> None:
    """Consume the queues, and keep the star up to date."""
    from starfeed.telemetry.logs import configure_logging
    from starfeed.worker.run import run_worker

    settings, star = configure(
        database_url=database_url,
        amqp_url=amqp_url,
        model=model,
        metrics_address=metrics_address,
        batch_size=batch_size,
        processes=processes,
        key_range=key_range,
    )
    configure_logging()
    run_worker(settings, star, queue or (), drain)
