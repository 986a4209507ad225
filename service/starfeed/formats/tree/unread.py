"""The paths of a message's innermost elements that nothing read."""

from starfeed.formats.tree.elements import is_null
from starfeed.formats.tree.node import Element, local_name

_MAX_PATHS, _MAX_LENGTH = 50_000, 200
_REMEMBERED = 4096


class _Place(dict[str, "_Place"]):
    """A path, and by their tags the paths below it. A feed's messages mostly have the same."""

    __slots__ = ("path",)
    count = 0  # of those that are remembered

    def __init__(self, path: str) -> None:
        self.path = path

    def __missing__(self, tag: str) -> "_Place":
        place = _Place(f"{self.path}/{tag.rpartition('}')[2]}".lstrip("/")[:_MAX_LENGTH])
        if _Place.count < _REMEMBERED:
            _Place.count += 1
            self[tag] = place
        return place


_TOP = _Place("")


def unread_paths(root: Element, seen: set[Element], taken: dict[Element, bool]) -> list[str]:
    """An empty one says nothing, and a record that `where` skips is already counted as a whole."""
    if _Place.count >= _REMEMBERED:
        _TOP.clear()
        _Place.count = 0
    paths: list[str] = []
    _visit(root, _TOP[local_name(root)], True, seen, taken, paths)
    return paths


def _visit(
    element: Element,
    place: _Place,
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
            _visit(child, place[child.tag], counts, seen, taken, paths)
        elif counts and child not in seen and len(paths) < _MAX_PATHS:
            text = child.text
            if (text and not text.isspace()) or (child.keys() and not is_null(child)):
                paths.append(place[child.tag].path or "/")
