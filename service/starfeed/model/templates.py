"""A `from` that is more than one path: `a | b`, `{a}T{b?}`, or a constant."""

import re
from dataclasses import dataclass

from starfeed.model.paths import Path, named, parse_alternatives

_PART = r"""\{((?:[^{}'"]|'[^']*'|"[^"]*")*)\}"""
_TOKEN = re.compile(rf"\{{\{{|\}}\}}|{_PART}|[^{{}}]+")
_TESTED_VALUE = re.compile(r"""=\s*(?:'[^']*'|"[^"]*")\s*\]""")


@dataclass(frozen=True)
class Part:
    """Gives the first of its paths that has a value."""

    paths: tuple[Path, ...]
    is_optional: bool = False

    @property
    def text(self) -> str:
        return " | ".join(path.text for path in self.paths)


@dataclass(frozen=True)
class Template:
    """`literals` has the text before each part, and after the last. A constant has no parts."""

    text: str
    literals: tuple[str, ...]
    parts: tuple[Part, ...] = ()

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(path for part in self.parts for path in part.paths)

    @property
    def is_choice(self) -> bool:
        """Whether it only chooses among paths, and adds nothing to what they give."""
        return self.literals == ("", "")


From = Path | Template


def constant(text: str) -> Template:
    return Template("value", (text,))


def parse_from(text: str) -> From:
    if quoted := re.fullmatch(r"'([^'{}]*)'", text):
        return constant(quoted[1])
    if re.search(r"[{}]", _TESTED_VALUE.sub("", text)):
        return _template(text)
    paths = parse_alternatives(text)
    return paths[0] if len(paths) == 1 else Template(text, ("", ""), (Part(paths),))


def from_or_name(text: str) -> From:
    """A text that is no `from` is taken for a name, such as a header with a bar in it."""
    try:
        return parse_from(text)
    except ValueError:
        return named(text)


def _template(text: str) -> Template:
    literals, parts, position = [""], [], 0
    while token := _TOKEN.match(text, position):
        position = token.end()
        if token[1] is None:
            literals[-1] += token[0][0] if token[0] in ("{{", "}}") else token[0]
        else:
            inside = token[1].strip()
            parts.append(Part(parse_alternatives(inside.removesuffix("?")), inside.endswith("?")))
            literals.append("")
    if position < len(text) or not parts:
        raise ValueError(
            f'{text!r} is not a template; write it like "{{Date}}T{{Time}}", '
            "and double a brace that stands for itself"
        )
    return Template(text, tuple(literals), tuple(parts))
