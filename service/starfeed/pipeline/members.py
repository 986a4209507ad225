"""Gathers what a member's fold needs beside its log: its stored versions, and its parents'."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import repeat

from starfeed.history.fold import Version, rules_of
from starfeed.history.placing import Placed
from starfeed.history.plan import wanted_versions
from starfeed.model.records import key_text
from starfeed.model.star import Dimension, Star
from starfeed.pipeline.pages import pages
from starfeed.postgres.connection import Connection
from starfeed.star.follow import Stretch, count_starts, read_starts
from starfeed.star.versions import read_current, read_versions

# The arguments of `Plan.add`.
Member = tuple[Placed, list[Version], Sequence[datetime]]
_Asked = tuple[str, Stretch]  # with the name of the parent's dimension


async def gather(
    connection: Connection,
    star: Star,
    dimension: Dimension,
    page: Sequence[Placed],
    max_weight: int,
) -> AsyncIterator[Iterable[Member]]:
    """In parts that are bounded by weight, since a parent may give a short log many versions."""
    if not dimension.followed:
        in_order = [placed for placed in page if placed.is_in_order]
        others = [placed for placed in page if not placed.is_in_order]
        stored = await read_current(connection, star, dimension, [each.key for each in in_order])
        stored += await _stored(connection, star, dimension, others)
        yield zip(in_order + others, stored, repeat(()))
        return
    by_key = {key_text(placed.key): placed for placed in page}
    own = [(placed.key, placed.since, None) for placed in page]
    counts = await count_starts(connection, star, dimension, own)
    sizes = {key: (count + 1, 0) for key, count in zip(by_key, counts, strict=True)}
    for keys in pages(dimension, sizes, "versions", max_weight):
        some = [by_key[key] for key in keys]
        pairs = zip(some, await _stored(connection, star, dimension, some), strict=True)
        members = dict(zip(keys, pairs, strict=True))
        async for part in _with_splits(connection, star, dimension, members, max_weight):
            yield part


async def _stored(
    connection: Connection, star: Star, dimension: Dimension, page: Sequence[Placed]
) -> list[list[Version]]:
    asked = [(placed.key, placed.since) for placed in page]
    return await read_versions(connection, star, dimension, asked)


async def _with_splits(
    connection: Connection,
    star: Star,
    dimension: Dimension,
    members: dict[str, tuple[Placed, list[Version]]],
    max_weight: int,
) -> AsyncIterator[list[Member]]:
    stretches = {key: list(_stretches(dimension, *member)) for key, member in members.items()}

    def distinct(keys: Iterable[str]) -> Iterator[tuple[Dimension, list[Stretch]]]:
        asked = {each for key in keys for each in stretches[key]}
        for name in {name for name, _ in asked}:
            yield star.dimensions[name], [stretch for parent, stretch in asked if parent == name]

    counts: dict[_Asked, int] = {}
    for parent, asked in distinct(members):
        found = await count_starts(connection, star, parent, asked)
        counts |= {(parent.name, each): n for each, n in zip(asked, found, strict=True) if n}
    stretches = {key: [each for each in own if each in counts] for key, own in stretches.items()}
    sizes = {key: (sum(counts[each] for each in own), 0) for key, own in stretches.items()}
    for keys in pages(dimension, sizes, "parents' versions", max_weight):
        starts: dict[_Asked, list[datetime]] = {}
        for parent, asked in distinct(keys):
            read = await read_starts(connection, star, parent, asked)
            starts |= {(parent.name, each): times for each, times in zip(asked, read, strict=True)}
        yield [
            (*members[key], sorted({time for each in stretches[key] for time in starts[each]}))
            for key in keys
        ]


def _stretches(dimension: Dimension, placed: Placed, stored: list[Version]) -> Iterator[_Asked]:
    """Which parent, of which dimension, the member's own records give it from when to when."""
    key, since = dict(zip(dimension.key, placed.key, strict=True)), placed.since
    for version in wanted_versions(rules_of(dimension), placed, stored):
        values, starts = key | version.values, max(version.valid_from, since or version.valid_from)
        for reference in dimension.followed:
            parent = tuple([values[name] for name in reference.fields])
            if None not in parent:
                yield reference.dimension, (parent, starts, version.valid_to)
