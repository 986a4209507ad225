"""A tree of JSON's elements as JSON again, which reads as the same tree."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby

from starfeed.formats.json.nodes import Node, Null, Object, Roots


def as_json(top: Node) -> bytes:
    return encoded(written(top))


def encoded(text: str) -> bytes:
    """Half a surrogate pair becomes the escape that it came as."""
    return text.encode(errors="backslashreplace")


def written(node: Node) -> str:
    if type(node) is Roots:
        return f"[{', '.join(map(written, node))}]"
    if type(node) is Object:
        return written_object(node, members(node))
    return "null" if type(node) is Null else _scalar(node.text)


def written_object(node: Node, inside: Iterable[str]) -> str:
    attributes = [f"{_scalar('@' + name)}: {_scalar(text)}" for name, text in node.items()]
    return "{" + ", ".join([*attributes, *inside]) + "}"


def members(children: Iterable[Node]) -> Iterator[str]:
    for (_, is_item), group in groupby(children, lambda child: (child.tag, child.is_item)):
        nodes = list(group)
        texts = list(map(written, nodes))
        yield from (member(nodes[0], text) for text in ([", ".join(texts)] if is_item else texts))


def member(node: Node, text: str) -> str:
    return f"{_scalar(node.tag)}: {f'[{text}]' if node.is_item else text}"


def _scalar(text: str | None) -> str:
    """A number or a word is a subclass of str, and is written bare."""
    return json.dumps(text or "", ensure_ascii=False) if type(text) is str or not text else text
