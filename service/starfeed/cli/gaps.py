"""What `check` says of paths that match nothing, and of elements that nothing reads."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from starfeed.cli.output import say
from starfeed.formats.readers import Readers
from starfeed.formats.tree.coverage import Coverage, Gap
from starfeed.formats.tree.redaction import TreeInspection
from starfeed.model.envelope import Envelope

_SHOWN_UNREAD = 40


def coverage_of(readers: Readers, envelope: Envelope) -> Coverage:
    inspection = readers.inspect(envelope)
    return inspection.coverage() if isinstance(inspection, TreeInspection) else Coverage()


def described(coverage: Coverage) -> dict[str, Any]:
    return {"unmatched": [asdict(gap) for gap in coverage.gaps]}


def show_gaps(coverages: Sequence[Coverage]) -> None:
    """Only those that all the files leave, since each kind of message fills its own columns."""
    filled = {gap for each in coverages for gap in each.filled}
    gaps: dict[Gap, str | None] = {}
    for gap in (gap for each in coverages for gap in each.gaps if gap not in filled):
        gaps[gap] = gaps.get(gap) or gap.nearest
    for gap, nearest in gaps.items():
        if gap.column is None:
            what = f"{gap.table} got no record from {gap.path}"
        else:
            what = f"{gap.table}: {gap.column} matched nothing at {gap.path}"
        say(f"{what}; did you mean {nearest}?" if nearest else what)


def show_unread(file: str, paths: Sequence[str]) -> None:
    if len(paths) == 1:
        say(f"{file}: the model doesn't read {paths[0]}")
    elif paths:
        say(f"{file}: the model doesn't read {len(paths):,} paths:")
        for path in paths[:_SHOWN_UNREAD]:
            say(f"  {path}")
        if len(paths) > _SHOWN_UNREAD:
            say(f"  and {len(paths) - _SHOWN_UNREAD:,} more, which --json lists")
