"""Finds out whose rows PostgreSQL refuses, in one round trip, however many it refuses.

A statement that fails says nothing of its other rows. So after a failure, the server is given each
business key's rows in a subtransaction of their own, notes those that fail, and undoes the rest.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import asyncpg
from pydantic_core import to_json

from starfeed.control.batch import Batch
from starfeed.errors import RejectionError
from starfeed.model.records import RefusedKeysError, Values, key_text
from starfeed.model.star import Table
from starfeed.postgres.connection import translated
from starfeed.postgres.sql import listed, literal, quote, star_table

# A statement's text, from SQL for its table `given` and for the batch id.
Statement = Callable[[str, str], str]

_TRIAL = """
    #variable_conflict use_column
    <<trial>> DECLARE one record; failures jsonb[] := '{{}}'; detail text;
    BEGIN
        BEGIN
            -- A deferred key into a table outside the star won't be met later in the batch either.
            FOR one IN SELECT conname, connamespace::regnamespace AS schema
                FROM pg_constraint JOIN pg_class ON pg_class.oid = confrelid
                WHERE conrelid = {table}::regclass AND condeferred AND relnamespace <> connamespace
            LOOP
                EXECUTE format('SET CONSTRAINTS %s.%I IMMEDIATE', one.schema, one.conname);
            END LOOP;
            FOR one IN SELECT * FROM jsonb_array_elements(current_setting('starfeed.trial')::jsonb)
                WITH ORDINALITY AS groups(rows, number)
            LOOP
                BEGIN
                    {statement};
                EXCEPTION WHEN OTHERS THEN
                    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
                    failures := array_append(
                        failures, jsonb_build_array(one.number, SQLSTATE, SQLERRM, detail));
                END;
            END LOOP;
            RAISE SQLSTATE 'UNDO0';
        EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
            PERFORM set_config('starfeed.trial', to_jsonb(failures)::text, true);
        END;
    END"""
_MAX_BYTES = 16 * 2**20


async def try_inserts(
    batch: Batch, table: Table, types: Mapping[str, str], rows: Sequence[Sequence[Any]]
) -> None:
    def insert(given: str, _: str) -> str:
        name = star_table(batch.star, table.table)
        return f"INSERT INTO {name} ({listed(types)}) SELECT * FROM {given}"

    await try_rows(batch, table, insert, types, rows)


async def try_rows(
    batch: Batch,
    table: Table,
    statement: Statement,
    types: Mapping[str, str],
    rows: Sequence[Sequence[Any]],
) -> None:
    """In a careful batch, raises RefusedKeysError if the statement would fail for some keys."""
    groups: dict[str, list[Values]] = {}
    for row in rows if batch.is_careful else ():
        values = dict(zip(types, row, strict=True))
        groups.setdefault(key_text(tuple(values[name] for name in table.key)), []).append(values)
    if len(groups) < 2 or not (document := _as_json(groups)):
        return  # The statement itself will tell, and its batch is then split.
    columns = ", ".join(f"{quote(name)} {kind}" for name, kind in types.items())
    given = f"jsonb_to_recordset(trial.one.rows) AS given({columns})"
    name = literal(star_table(batch.star, table.table))
    block = _TRIAL.format(table=name, statement=statement(given, str(batch.batch_id)))
    connection, keys = batch.connection, list(groups)
    await connection.execute("SELECT FROM set_config('starfeed.trial', $1, true)", document)
    await connection.execute(f"DO {literal(block)}")
    failures = json.loads(await connection.fetchval("SELECT current_setting('starfeed.trial')"))
    if failures:
        refusals = {keys[number - 1]: _refusal(*failure) for number, *failure in failures}
        raise RefusedKeysError(table.table, refusals)


def _as_json(groups: Mapping[str, list[Values]]) -> str | None:
    """None if the rows are too long to be sent at once."""
    parts, size = [], 0
    for rows in groups.values():
        size += sum(len(value) for row in rows for value in row.values() if type(value) is str)
        if size > _MAX_BYTES:
            return None
        parts.append(to_json(rows).decode())
    return f"[{','.join(parts)}]"


def _refusal(state: str, message: str, detail: str) -> RejectionError:
    """An error that is no refusal, such as a deadlock, is raised as the statement would have."""
    try:
        with translated():
            raise asyncpg.PostgresError.new({"C": state, "M": message, "D": detail})
    except RejectionError as refusal:
        return refusal.with_traceback(None)
