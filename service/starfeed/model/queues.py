"""The model's queues, checked against the tables that read them."""

from collections.abc import Sequence

from starfeed.model.charsets import is_charset
from starfeed.model.field import Control
from starfeed.model.file import ModelFile, QueueSpec
from starfeed.model.hooks import Hook, find_hook
from starfeed.model.mistakes import MistakeError, at, suggestion
from starfeed.model.star import Table


def resolve_queues(file: ModelFile, tables: Sequence[Table]) -> dict[str, QueueSpec]:
    sources = [source for table in tables for source in table.sources]
    queues = {
        each.queue: file.queues.get(each.queue, QueueSpec()) for each in sources if each.queue
    }
    for name, queue in file.queues.items():
        with at(f"queues.{name}"):
            if name not in queues:
                raise ValueError(f"no table reads this queue; {suggestion(name, queues)}")
            if queue.routing_key and not queue.exchange:
                raise ValueError("routing_key needs an exchange")
            if queue.encoding is not None and not is_charset(queue.encoding):
                raise ValueError(f"unknown encoding {queue.encoding!r}; try 'utf-8'")
    for each in sources:
        is_shared = each.queue and queues[each.queue].ordering == "event_time"
        if is_shared and Control.TIME not in each.controls and each.as_of not in each.slots:
            place = f"{'facts' if each.as_of else 'dimensions'}.{each.name}"
            raise MistakeError(f'{place}: ordering = "event_time" needs its time; add it')
    return queues


def queue_hooks(file: ModelFile) -> dict[str, Hook]:
    hooks = {}
    for name, queue in file.queues.items():
        if queue.call is not None:
            with at(f"queues.{name}"):
                hooks[name] = find_hook(queue.call)
    return hooks
