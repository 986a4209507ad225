"""What paths found to one clean text for each slot: `from`, `null`, `keep` and the edits."""

from collections.abc import Iterable, Sequence
from typing import cast

from starfeed.formats.many import Combiner, ambiguous
from starfeed.formats.raw import ABSENT, Fault, Found, Matches, Meter, Outcome, Raw, Text, quoted
from starfeed.model.cleaning import editor_of
from starfeed.model.field import Field, Piece, Slot
from starfeed.model.star import Table
from starfeed.model.templates import Template


def _is_plain(field: Field) -> bool:
    """Whether the one text that its path matches is ready to be typed."""
    # The sum, join, first or last of one match is that match, unless it has to be mapped first.
    is_combined = field.many == "count" or (field.many and field.map is not None)
    is_cleaned = field.null or field.keep or field.edits or is_combined
    return not (is_cleaned or isinstance(field.path, Template))


class Texts:
    def __init__(self, table: Table, slots: Iterable[Slot]) -> None:
        self._finishers = {slot: _Finisher(table, slot) for slot in slots}
        self.unfinished = {slot for slot in self._finishers if not _is_plain(table.sought[slot])}

    def finish(self, found: Found, meter: Meter, others: Iterable[Slot] = ()) -> Raw:
        """In place. `others` are slots that have `Matches`, though they may be plain."""
        for slot in self.unfinished.union(others) if others else self.unfinished:
            if (outcome := self._finishers[slot].outcome(found, meter)) is ABSENT:
                found.pop(slot, None)
            else:
                found[slot] = outcome
        return cast(Raw, found)


class _Finisher:
    def __init__(self, table: Table, slot: Slot) -> None:
        self._slot, self._field = slot, (field := table.sought[slot])
        self._null, self._keep = field.null or frozenset(), field.keep or frozenset()
        self._edit = editor_of(field.edits) if field.edits else None
        self._is_measure = slot in table.measures
        self._combined = Combiner(table, slot).combined
        self._template = field.path if isinstance(field.path, Template) else None
        numbers = iter(range(len(field.path.paths)))
        parts = self._template.parts if self._template else ()
        self._pieces = [[Piece(slot, next(numbers)) for _ in part.paths] for part in parts]

    def outcome(self, found: Found, meter: Meter) -> Outcome:
        given = found.get(self._slot, ABSENT)  # A row may have a template's whole result.
        if template := self._template:
            parts = [_first_with_value(found, pieces) for pieces in self._pieces]
            if given is ABSENT:
                given = parts[0] if template.is_choice else self._filled(template, parts, meter)
        if isinstance(given, Matches):
            if given.outcome is None:
                given.outcome = (self._combined(given.texts, lambda t: self._clean(t, meter)),)
            outcome = given.outcome[0]
        elif given is not ABSENT and self._field.many in ("sum", "join"):
            outcome = self._combined([given], lambda text: self._clean(text, meter))
        else:
            outcome = self._clean(given, meter)
        if isinstance(outcome, str):
            meter.spend(outcome)
        return outcome

    def _marked(self, text: Outcome) -> Outcome:
        if text is ABSENT or isinstance(text, Fault):
            return text
        if (text or "") in self._keep:
            return ABSENT
        return None if text in self._null else text or None

    def _clean(self, given: Outcome, meter: Meter) -> Outcome:
        text = self._marked(given)
        if not (self._edit and isinstance(text, str)):
            return text
        meter.spend(text)
        try:
            edited = self._edit(text)
        except ValueError as error:
            return Fault(f"{quoted(text)} {error}")
        meter.spend(edited or "")
        return edited

    def _filled(
        self, template: Template, parts: Sequence[Outcome | Matches], meter: Meter
    ) -> Outcome:
        """
        | {a}-{b} {c?}  | gives  |
        |---------------|--------|
        | x, y, absent  | "x-y"  |
        | x, empty, z   | "x- z" |
        | all empty     | NULL   |
        | all absent    | absent |
        | x, absent, z  | fault  |
        """
        if not parts:
            return template.literals[0] or None
        texts = [self._marked(self._single(part)) for part in parts]
        if all(text is ABSENT for text in texts):
            return ABSENT
        for part, text in zip(template.parts, texts, strict=True):
            if isinstance(text, Fault):
                return Fault(f"has a part, {part.text}, that {text.complaint}")
            if text is ABSENT and not part.is_optional:
                return Fault(
                    f"has some parts but lacks {part.text}; "
                    f"send it too, or write {{{part.text}?}} if it is optional"
                )
        if not any(isinstance(text, str) for text in texts):
            return None
        result = template.literals[0]
        for text, literal in zip(texts, template.literals[1:], strict=True):
            if isinstance(text, str):
                meter.spend(text)
                result += text + literal
            else:  # Where a middle name is missing, one of its two spaces goes too.
                result += literal.removeprefix(" ") if result.endswith(" ") else literal
        return result.strip()

    def _single(self, part: Outcome | Matches) -> Outcome:
        if not isinstance(part, Matches):
            return part
        if not part.texts:
            return ABSENT
        if part.outcome is None:
            texts = [text or None for text in part.texts]
            fault = next((text for text in part.texts if isinstance(text, Fault)), None)
            if fault is None:
                fault = ambiguous(texts, texts, self._is_measure, "narrow its path")
            part.outcome = (texts[0] if fault is None else fault,)
        return part.outcome[0]


def _first_with_value(found: Found, pieces: Sequence[Piece]) -> Outcome | Matches:
    """Failing that, the first that matched anything."""
    if len(pieces) == 1:
        return found.pop(pieces[0], ABSENT)
    given = [found.pop(piece) for piece in pieces if piece in found]
    return max(given, key=_worth, default=ABSENT)


def _worth(given: Text | Matches) -> int:
    if isinstance(given, Matches):
        return 2 if given.has_value else min(1, len(given.texts))
    return 1 if given is None else 2
