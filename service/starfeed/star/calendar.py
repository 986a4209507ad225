"""dim_date, which holds whole years."""

from collections.abc import Iterable

from starfeed.control.batch import Batch
from starfeed.model.star import BATCH_COLUMNS, DATE_TABLE
from starfeed.postgres.sql import listed, star_table


def date_key_sql(day: str) -> str:
    return f"to_char({day}, 'YYYYMMDD')::integer"


# Each column's type, and its value for `day`.
DATE_COLUMNS = {
    "date_key": ("integer", date_key_sql("day")),
    "date": ("date", "day::date"),
    "year": ("integer", "extract(year FROM day)"),
    "quarter": ("integer", "extract(quarter FROM day)"),
    "month": ("integer", "extract(month FROM day)"),
    "month_name": ("text", "to_char(day, 'FMMonth')"),
    "day": ("integer", "extract(day FROM day)"),
    "day_of_year": ("integer", "extract(doy FROM day)"),
    "day_of_week": ("integer", "extract(isodow FROM day)"),
    "day_name": ("text", "to_char(day, 'FMDay')"),
    "iso_year": ("integer", "extract(isoyear FROM day)"),
    "iso_week": ("integer", "extract(week FROM day)"),
    "is_weekend": ("boolean", "extract(isodow FROM day) > 5"),
}


async def add_years(batch: Batch, years: Iterable[int]) -> None:
    table = star_table(batch.star, DATE_TABLE)
    missing = await batch.fetch(
        f"""SELECT wanted FROM unnest($1::integer[]) AS wanted WHERE NOT EXISTS (
                SELECT FROM {table} WHERE date_key = wanted * 10000 + 101) ORDER BY 1""",
        [(year,) for year in years],
    )
    if not missing:
        return
    await batch.wait_to_write(DATE_TABLE)
    batch.counts[DATE_TABLE]["inserted"] += await batch.write(
        f"""INSERT INTO {table} ({listed([*DATE_COLUMNS, *BATCH_COLUMNS])})
            SELECT {", ".join(sql for _, sql in DATE_COLUMNS.values())}, $1::bigint, $1::bigint
            FROM unnest($2::integer[]) AS year,
                 generate_series(make_date(year, 1, 1)::timestamp,
                                 make_date(year, 12, 31)::timestamp, '1 day') AS day
            ON CONFLICT DO NOTHING""",
        missing,
    )
