"""Local times to instants, and the two ends of time."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from zoneinfo import ZoneInfo

# These two instants are stored as -infinity and infinity.
FIRST, LAST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
INFINITIES = {"-infinity": FIRST, "infinity": LAST}
# The least and greatest times of .NET and its like, in whatever zone they are written.
_ENDS = {datetime.min: FIRST, datetime.max: LAST}  # noqa: DTZ901


class _Earlier(ZoneInfo):
    """Where a local time could be two instants, it is the earlier."""


class _Later(ZoneInfo):
    """Where a local time could be two instants, it is the later."""


def zone_named(name: str, clock_change: str | None) -> tzinfo:
    kind = {None: ZoneInfo, "earlier": _Earlier, "later": _Later}[clock_change]
    return UTC if name == "UTC" else kind(name)


def start_of(day: date, zone: tzinfo) -> datetime:
    """The day's first instant. Where clocks change at midnight, the one that PostgreSQL takes."""
    midnight = datetime.combine(day, time.min, zone)
    return max(midnight.astimezone(UTC), midnight.replace(fold=1).astimezone(UTC))


def in_zone(moment: datetime, zone: tzinfo) -> datetime:
    if moment.tzinfo is not None:
        return moment
    local = moment.replace(tzinfo=zone)
    if local.utcoffset() == local.replace(fold=1).utcoffset():
        return local
    if moment.time() == time.min:
        return start_of(moment.date(), zone)
    if isinstance(zone, _Earlier | _Later):
        instants = local.astimezone(UTC), local.replace(fold=1).astimezone(UTC)
        return min(instants) if isinstance(zone, _Earlier) else max(instants)
    raise ValueError(
        f"is skipped or repeated when the clocks change in {zone}; "
        'set clock_change = "earlier" or "later" under [warehouse]'
    )


def storable(moment: datetime, zone: tzinfo) -> datetime:
    """The moment in UTC. It is an infinity, or has a day both there and in `zone`."""
    if end := _ENDS.get(moment.replace(tzinfo=None)):
        return end
    with suppress(OverflowError):
        instant = in_zone(moment, zone).astimezone(UTC)
        instant.astimezone(zone)
        if FIRST < instant < LAST:
            return instant
    raise ValueError(
        "is at or past an end of the years 1 to 9999, in UTC or the model's zone; "
        "if it stands for no time, list it in the column's null"
    )


def finite(moment: datetime) -> datetime:
    if moment in (FIRST, LAST):
        raise ValueError(
            f"stands for {'infinity' if moment == LAST else '-infinity'}, which has no place in "
            "history; send a real time, or list it in null if it stands for none"
        )
    return moment
