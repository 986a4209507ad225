"""One batch for 2,000 members that have a record for every night. Half of them move nightly."""

from datetime import UTC, datetime, timedelta
from itertools import count

from benchmarks import checks
from benchmarks.bench import Bench
from benchmarks.tools import STARFEED_IN_ONE_PROCESS, peak_megabytes, seconds_at_work, watched
from benchmarks.trial import Trial, fresh_trial

_MEMBERS = 2000
_FIRST_NIGHT = datetime(2000, 1, 1, tzinfo=UTC)

# What `_batch` would have made of the nights from 1 on, after a worker has loaded night 0.
_FILL = """
    CREATE TEMPORARY VIEW nights AS
    SELECT night, id, %(first)s + night * interval '24 hours' AS at,
        'C' || night * mod(id, 2) AS city
    FROM generate_series(1, %(last)s) AS night, generate_series(1, %(members)s) AS id;

    INSERT INTO etl.change (table_name, business_key, effective_at, own_time, deleted, position,
        arrival_kind, batch_id, message_number, message_time, "values")
    SELECT table_name, business_key, at, at, false, 0, arrival_kind, batch_id,
        message_number + night, message_time, "values" || jsonb_build_object('city', city)
    FROM nights JOIN etl.change ON business_key = id::text ORDER BY night;

    UPDATE dw.dim_customer SET valid_to = valid_from + interval '24 hours', is_current = false
    WHERE mod(customer_id, 2) = 1;
    INSERT INTO dw.dim_customer (customer_id, first_name, surname, signup_date, city, country,
        valid_from, valid_to, is_current, is_inferred, inserted_batch_id, updated_batch_id)
    SELECT id, first_name, surname, signup_date, nights.city, country, at,
        CASE WHEN night < %(last)s THEN at + interval '24 hours' END, night = %(last)s, false,
        inserted_batch_id, updated_batch_id
    FROM nights JOIN dw.dim_customer ON customer_id = id WHERE mod(id, 2) = 1 ORDER BY night"""


def run(bench: Bench) -> None:
    last = bench.size - 1
    # Idle processes would hide the growth of the busy one's memory.
    with fresh_trial(bench.servers, watched(STARFEED_IN_ONE_PROCESS)) as trial:
        _batch(trial, 0)
        trial.cursor.execute(_FILL, {"first": _FIRST_NIGHT, "last": last, "members": _MEMBERS})
        trial.cursor.execute("VACUUM ANALYZE")
        minutes = count(1)

        def in_order() -> dict[str, float]:
            nonlocal last
            last += 1
            return _batch(trial, last)

        bench.measure(
            {
                "in order": in_order,
                "the last night again": lambda: _batch(trial, last),
                "two days late": lambda: _batch(trial, last - 2, next(minutes)),
                f"{bench.size:,} days late": lambda: _batch(trial, 0, next(minutes)),
            }
        )
    for name in ("the last night again", "two days late"):
        bench.compare(f"{name}: seconds", "in order: seconds")
        bench.compare(f"{name}: MB", "in order: MB", at_most=1.5)
    if (name := f"{bench.size:,} days late: MB") in bench.figures:
        bench.note(name, bench.median(name), at_most=400)


def _batch(trial: Trial, night: int, minute: int = 0) -> dict[str, float]:
    """A night's records; or with `minute`, a change of country soon after them."""
    at = _FIRST_NIGHT + timedelta(days=night, minutes=minute)
    country = f"Abroad {minute}" if minute else "Portugal"
    template = (
        "<customer><id>{}</id><firstname>Blip</firstname><surname>Demoson</surname>"
        "<signupdate>1999-01-01</signupdate><city>C{}</city>"
        f"<country>{country}</country><updatedat>{at.isoformat()}</updatedat></customer>"
    )
    ids = range(1, _MEMBERS + 1)
    log = trial.drain([("customer", template.format(n, night * (n % 2)).encode()) for n in ids])
    in_force = f"tstzrange(valid_from, valid_to) @> timestamptz '{at}' AND country = '{country}'"
    checks.count(trial.cursor, f"dim_customer WHERE {in_force}", _MEMBERS)
    return {"seconds": seconds_at_work(log), "MB": peak_megabytes(log)}
