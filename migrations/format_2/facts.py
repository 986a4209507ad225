"""Logs each fact of format 1 as one whole record, from its rows and its head."""

from starfeed.migrations.format_2.arrival import KIND, MESSAGE_TIME, RANK, execute
from starfeed.model.star import Fact, Star
from starfeed.postgres.sql import has_key, literal, quote, star_table

_COLUMNS = """table_name, business_key, effective_at, own_time, sequence, deleted, position,
    arrival_kind, batch_id, message_time, rank, load_id, "values", lines"""


def upgrade(schema: str, star: Star | None) -> None:
    """`star` is the model that the tables follow, if there are any."""
    etl = quote(schema)
    for fact in star.facts.values() if star else ():
        assert star is not None
        execute(_standing_records(etl, star, fact))
        execute(_newest_times(etl, fact))
    execute(f"DROP TABLE {etl}.fact_head")


def _standing_records(etl: str, star: Star, fact: Fact) -> str:
    """A record whose own time was not the newest has lost that time, and is logged as untimed."""
    is_composite = len(fact.key) > 1
    key = [
        f"({f'head.member::jsonb ->> {number}' if is_composite else 'head.member'})::{kind}"
        # The head's collation must not keep the fact's index from being used.
        + (' COLLATE "default"' if kind == "text" else "")
        for number, kind in enumerate(fact.key_types.values())
    ]
    values = _as_json(fact, [field.name for field in fact.attributes])
    lines = f"jsonb_agg({_as_json(fact, list(fact.line_fields))} ORDER BY fact.line_number)"
    return f"""INSERT INTO {etl}.change ({_COLUMNS})
        SELECT {literal(fact.table)}, member, effective_at, CASE WHEN is_newest THEN newest END,
            sequence, stored."values" IS NULL, 0, {KIND}, batch_id,
            coalesce({MESSAGE_TIME}, CASE WHEN NOT is_newest THEN effective_at END), {RANK},
            CASE WHEN arrival < 0 THEN (
                SELECT load_id FROM {etl}.batch WHERE batch_id = head.batch_id) END,
            coalesce(stored."values", '{{}}'), stored.lines
        FROM {etl}.fact_head AS head,
            LATERAL (SELECT CASE WHEN newest > at THEN newest + interval '1 microsecond' ELSE at END
                     AS effective_at) AS placed,
            LATERAL (SELECT (array_agg({values}))[1] AS "values",
                            {lines if fact.lines else "NULL::jsonb"} AS lines
                     FROM {star_table(star, fact.table)} AS fact
                     WHERE {has_key(fact, "fact", key)}) AS stored
        WHERE head.fact = {literal(fact.name)}"""


def _newest_times(etl: str, fact: Fact) -> str:
    """Where an untimed record replaced a timed one, that one's time still tells what is late.

    Its values are gone, so an implied delete, just before the whole record, holds its place.
    """
    return f"""INSERT INTO {etl}.change ({_COLUMNS})
        SELECT {literal(fact.table)}, member, newest, newest, NULL, true, 0, 1, 0,
            NULL, NULL, NULL, '{{}}', NULL
        FROM {etl}.fact_head
        WHERE fact = {literal(fact.name)} AND NOT is_newest AND newest IS NOT NULL"""


def _as_json(fact: Fact, names: list[str]) -> str:
    """As the log has values: a number as text, to keep every digit, and a time in UTC."""
    spelled = {
        "numeric": "{}::text",
        "timestamptz": "(to_jsonb({} AT TIME ZONE 'UTC') ->> 0) || 'Z'",
    }
    pairs = [
        f"{literal(name)}, "
        + spelled.get(fact.value_types[name], "{}").format(f"fact.{quote(name)}")
        for name in names
    ]
    # A function takes 100 arguments at most.
    parts = [", ".join(pairs[start : start + 50]) for start in range(0, len(pairs) or 1, 50)]
    return " || ".join(f"jsonb_build_object({part})" for part in parts)
