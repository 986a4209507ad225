-- The columns of starfeed's built-in model, under the same names, so that one check reads both.
-- There is no audit, no dim_date and no constraint on validity, which is in pygrametl's favour.
CREATE SCHEMA IF NOT EXISTS dw;

-- No index covers valid_to and pages have room to spare, so closing a version is a HOT update.
CREATE TABLE IF NOT EXISTS dw.dim_customer (
    customer_key bigint PRIMARY KEY,
    customer_id bigint NOT NULL,
    first_name text,
    surname text,
    gender text,
    signup_date date,
    marital_status text,
    city text,
    country text,
    valid_from timestamptz NOT NULL,
    valid_to timestamptz
) WITH (fillfactor = 85);
CREATE INDEX IF NOT EXISTS dim_customer_customer_id ON dw.dim_customer (customer_id);

CREATE TABLE IF NOT EXISTS dw.dim_product (
    product_key bigint PRIMARY KEY,
    product_code text NOT NULL,
    name text,
    category text,
    list_price numeric,
    valid_from timestamptz NOT NULL,
    valid_to timestamptz
) WITH (fillfactor = 85);
CREATE INDEX IF NOT EXISTS dim_product_product_code ON dw.dim_product (product_code);

CREATE TABLE IF NOT EXISTS dw.fact_order_line (
    order_id text,
    line_number integer,
    order_date timestamptz NOT NULL,
    date_key integer NOT NULL,
    status text,
    customer_key bigint NOT NULL,
    customer_id bigint NOT NULL,
    product_key bigint NOT NULL,
    product_code text NOT NULL,
    quantity integer NOT NULL,
    unit_price numeric NOT NULL,
    amount numeric GENERATED ALWAYS AS (quantity * unit_price) STORED,
    PRIMARY KEY (order_id, line_number)
);
CREATE INDEX IF NOT EXISTS fact_order_line_customer_key ON dw.fact_order_line (customer_key);
CREATE INDEX IF NOT EXISTS fact_order_line_product_key ON dw.fact_order_line (product_key);
