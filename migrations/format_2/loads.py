"""What full extracts have said, and which records have lost a tie."""

from starfeed.migrations.format_2.arrival import execute
from starfeed.postgres.sql import quote

_KEY = 'text COLLATE "C" NOT NULL'
_STATEMENTS = f"""
CREATE TABLE {{etl}}.stated (table_name {_KEY} PRIMARY KEY, until timestamptz NOT NULL);

CREATE TABLE {{etl}}.extract (
    load_id bigint NOT NULL, batch_id bigint, at timestamptz NOT NULL, table_name {_KEY},
    is_swept boolean NOT NULL DEFAULT false, PRIMARY KEY (load_id, table_name));

CREATE TABLE {{etl}}.listing (
    load_id bigint NOT NULL, first bigint NOT NULL, table_name {_KEY},
    alive bigint[] NOT NULL, silent bigint[] NOT NULL,
    PRIMARY KEY (load_id, table_name, first));

CREATE TABLE {{etl}}.listed_apart (
    load_id bigint NOT NULL, of_load_id bigint NOT NULL, of_load_row bigint NOT NULL,
    is_alive boolean NOT NULL, business_key {_KEY}, table_name {_KEY});
CREATE INDEX listed_apart_key_idx ON {{etl}}.listed_apart (business_key, load_id);
CREATE INDEX listed_apart_row_idx ON {{etl}}.listed_apart (of_load_id, of_load_row);

CREATE TABLE {{etl}}.conflict (
    batch_id bigint NOT NULL, place bigint NOT NULL, own_time timestamptz NOT NULL,
    reject_id bigint UNIQUE, business_key {_KEY}, table_name {_KEY},
    PRIMARY KEY (business_key, table_name, own_time, batch_id, place))"""


def upgrade(schema: str) -> None:
    execute(_STATEMENTS.strip().format(etl=quote(schema)))
