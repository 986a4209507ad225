"""Which queues one process of a `reprocess` must take together."""

from collections.abc import Iterable

from starfeed.model.star import Star, Table


def bundles(star: Star, fed: Iterable[tuple[str, str]]) -> list[list[str]]:
    """`fed` pairs each queue with the tables that it fed under earlier models.

    A key is mended whole, so all queues of its table go together. So do those of a dimension and
    of the parents that it follows, since the order of their mending decides which keys survive.
    """
    queues = {name: {each.queue for each in table.sources} for name, table in star.tables.items()}
    for queue, name in fed:
        queues.setdefault(name, set()).add(queue)
    found = [{queue} for queue in star.queues]
    for table in star.tables.values():
        tied = {queue for each in _with_followed(star, table) for queue in queues[each.table]}
        if joined := {queue for bundle in found if bundle & tied for queue in bundle}:
            found = [*(bundle for bundle in found if not bundle & tied), joined]
    return [sorted(bundle) for bundle in found]


def _with_followed(star: Star, table: Table) -> set[Table]:
    parents = {star.dimensions[each.dimension] for each in table.references if each.follows}
    return {table}.union(*(_with_followed(star, each) for each in parents - {table}))
