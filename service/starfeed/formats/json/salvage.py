"""What can be made of text that is not valid JSON: enough to look for keys, not to load."""

import json
import re
from itertools import islice

from starfeed.formats.json.document import DECODER, STRING, Value
from starfeed.formats.tree.limits import MAX_NAME, Limits

_TOKEN = re.compile(rf"""{STRING.pattern}|[][{{}}:]|[^][{{}}:,"\s]+""", re.DOTALL)
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\[\"\\/bfnrt])++")


def unescaped(text: str) -> str:
    return _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)


def salvaged(text: str, limits: Limits) -> Value:
    """Only brackets and colons give it shape, so a fault costs no more than its own member."""
    roots: list[tuple[str, Value]] = []
    # The containers that are open: the name of each, whether it is an array, and its members.
    path = [("", True, roots)]
    name, too_deep = "", 0

    def close() -> None:
        own, is_array, members = path.pop()
        path[-1][2].append((own, [value for _, value in members] if is_array else tuple(members)))

    for match in islice(_TOKEN.finditer(text), limits.nodes):
        token, members = match[0], path[-1][2]
        if token in "{[":
            if len(path) < limits.depth - 1:
                path.append((name, token == "[", []))
            else:
                too_deep += 1
            name = ""
        elif too_deep:
            too_deep -= token in "]}"
        elif token in "]}":
            if len(path) > 1:
                close()
        elif token == ":":
            # What seemed to be a value was the next one's name.
            last = members.pop()[1] if members else None
            name = last.lstrip("@")[:MAX_NAME] if isinstance(last, str) else ""
        else:
            members.append((name, _scalar(token)))
            name = ""
    while len(path) > 1:
        close()
    return [value for _, value in roots]


def _scalar(token: str) -> Value:
    try:
        return DECODER.decode(token)
    except json.JSONDecodeError:
        return token.strip("\"'")
