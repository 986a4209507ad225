"""From sample files to a model that is shown to accept them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import PurePath

from starfeed.drafting import hints
from starfeed.drafting.names import snake, unused
from starfeed.drafting.records import find_records
from starfeed.drafting.references import find_references, with_members
from starfeed.drafting.shapes import Shape
from starfeed.drafting.tables import tables_of
from starfeed.drafting.writing import model_text
from starfeed.errors import ConfigError, RejectionError
from starfeed.formats.body.labels import properties_of
from starfeed.formats.body.opener import Opener
from starfeed.formats.json.nodes import Node, roots_of
from starfeed.formats.readers import Readers
from starfeed.formats.tree.node import Element, local_name
from starfeed.model.envelope import Envelope, Label, QueueOrigin
from starfeed.model.file import QueueSpec
from starfeed.model.load import parse_model
from starfeed.model.paths import loose
from starfeed.model.records import Decoded
from starfeed.settings import Settings


@dataclass
class Draft:
    text: str
    outcomes: dict[str, tuple[str, Decoded]]  # by file: its queue, and what the model makes of it


@dataclass
class _Feed:
    """Samples of one kind of message."""

    queue: str
    is_json: bool
    names: set[str]  # XML's root, or the members of JSON's
    files: list[str]
    roots: list[Element]
    records: list[Shape] = field(default_factory=list)

    def is_like(self, other: "_Feed") -> bool:
        shared = len(self.names & other.names)
        is_part = shared and shared == min(len(self.names), len(other.names))
        is_near = is_part or 2 * shared >= len(self.names | other.names)
        return self.is_json == other.is_json and is_near

    def has_records_of(self, other: "_Feed") -> bool:
        """As `<customers>` has of `<customer>`."""
        own, others = ([loose(each.name) for each in feed.records] for feed in (self, other))
        is_named = all(name and not hints.is_payload(name) for name in own)
        return self.is_json == other.is_json and is_named and own == others

    def join(self, other: "_Feed") -> None:
        self.names |= other.names
        self.files += other.files
        self.roots += other.roots
        pairs = zip(self.records, other.records, strict=True)
        self.records = [Shape.of(a.name, [*a.elements, *b.elements]) for a, b in pairs]


def draft(samples: Mapping[str, bytes], settings: Settings, now: datetime) -> Draft:
    """`samples` are by their files' names."""
    opener = Opener(QueueSpec(), None, settings)
    feeds = _joined([_opened(opener, *each) for each in samples.items()], _Feed.is_like)
    for feed in feeds:
        name = local_name(feed.roots[0])
        feed.records = find_records(Shape.of(name, feed.roots), feed.queue)
        if not feed.records:
            raise ConfigError(
                f"{feed.files[0]} has no value that could be a key in all its records; "
                "give samples that have data"
            )
    roots: dict[str, list[Element]] = {}
    for feed in (feeds := _joined(feeds, _Feed.has_records_of)):
        feed.queue = unused(feed.queue, roots)
        roots[feed.queue] = feed.roots
    found = [
        t
        for feed in feeds
        for each in feed.records
        for t in tables_of(each, feed.queue, roots, now)
    ]
    tables = with_members(found, roots, now)
    json_queues = [feed.queue for feed in feeds if feed.is_json]
    text = model_text(tables, find_references(tables), roots, json_queues)

    readers = Readers(parse_model(text, "the draft"), settings)
    outcomes = {
        file: (feed.queue, readers.decode(Envelope(QueueOrigin(feed.queue), samples[file]), now))
        for feed in feeds
        for file in feed.files
    }
    return Draft(text, outcomes)


def _opened(opener: Opener, file: str, body: bytes) -> _Feed:
    try:
        top, _ = opener.open(body, Label.of(properties_of(body)), is_light=False)
    except RejectionError as error:
        raise ConfigError(f"{file} is no sample that can be read: {error.reason}") from None
    if not isinstance(top, Node):
        return _Feed(_queue_name(local_name(top)), False, {loose(top.tag)}, [file], [top])
    roots = list(roots_of(top))
    names = {loose(child.tag) for root in roots for child in root}
    return _Feed(_queue_name(PurePath(file).name.partition(".")[0]), True, names, [file], roots)


def _queue_name(name: str) -> str:
    return snake(name.strip("0123456789-_ ") or "feed")


def _joined(feeds: Sequence[_Feed], belong: Callable[[_Feed, _Feed], bool]) -> list[_Feed]:
    kept: list[_Feed] = []
    for feed in feeds:
        if twin := next((each for each in kept if belong(each, feed)), None):
            twin.join(feed)
        else:
            kept.append(feed)
    return kept
