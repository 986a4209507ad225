"""The paths of a message's innermost elements that nothing read."""

from functools import lru_cache

from starfeed.formats.tree.elements import is_null
from starfeed.formats.tree.node import Element, local_name

_MAX_PATHS, _MAX_LENGTH = 50_000, 200


def unread_paths(root: Element, seen: set[Element], taken: dict[Element, bool]) -> list[str]:
    """An empty one says nothing, and a record that `where` skips is already counted as a whole."""
    paths: list[str] = []
    _visit(root, local_name(root), True, seen, taken, paths)
    return paths


def _visit(
    element: Element,
    path: str,
    counts: bool,
    seen: set[Element],
    taken: dict[Element, bool],
    paths: list[str],
) -> None:
    """Most of a large message comes through here, so the loop makes few calls."""
    if taken:
        counts = taken.get(element, counts)
    for child in element[:]:
        if len(child):
            _visit(child, _below(path, child.tag), counts, seen, taken, paths)
        elif counts and child not in seen and len(paths) < _MAX_PATHS:
            text = child.text
            if (text and not text.isspace()) or (child.keys() and not is_null(child)):
                paths.append(_below(path, child.tag) or "/")


@lru_cache(maxsize=4096)
def _below(path: str, tag: str) -> str:
    return f"{path}/{tag.rpartition('}')[2]}".lstrip("/")[:_MAX_LENGTH]
