"""A reject becomes a stored envelope, with its place in the order of arrival."""

from starfeed.migrations.format_2.arrival import MESSAGE_TIME, execute
from starfeed.postgres.sql import quote


def upgrade(schema: str) -> None:
    etl = quote(schema)
    execute(
        f"""ALTER TABLE {etl}.reject
            ADD received_at timestamptz, ADD arrival_kind smallint, ADD message_number bigint,
            ADD message_time timestamptz, ADD load_id bigint, ADD load_row bigint,
            ADD corrected_by bigint"""
    )
    execute(
        f"""UPDATE {etl}.reject SET received_at = rejected_at, message_time = {MESSAGE_TIME},
                arrival_kind = CASE (SELECT definition -> 'queues' -> queue ->> 'ordering'
                                     FROM {etl}.model) WHEN 'event_time' THEN 3 ELSE 4 END
            WHERE queue IS NOT NULL"""
    )
    # Format 1 kept no row's place in its load, and replayed it before the rest of its batch.
    execute(
        f"""UPDATE {etl}.reject AS reject SET arrival_kind = 2, load_row = 0,
                load_id = (SELECT load_id FROM {etl}.batch WHERE batch_id = reject.batch_id),
                properties = properties - 'extract' || jsonb_build_object(
                    'options', (properties -> 'extract') - 'doubts' || jsonb_build_object(
                        'ambiguities', coalesce(properties -> 'extract' -> 'doubts', '{{}}')))
            WHERE queue IS NULL"""
    )
    execute(f"ALTER TABLE {etl}.reject ALTER arrival_kind SET NOT NULL, DROP arrival")
