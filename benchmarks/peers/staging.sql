-- The columns are in the order of an extract's, so that COPY reads one as it is.
CREATE SCHEMA IF NOT EXISTS staging;

CREATE UNLOGGED TABLE IF NOT EXISTS staging.product (
    product_code text, name text, category text, list_price numeric, updated_at timestamptz
);

CREATE UNLOGGED TABLE IF NOT EXISTS staging.customer (
    customer_id bigint, first_name text, surname text, gender text, signup_date date,
    marital_status text, city text, country text, updated_at timestamptz
);

CREATE UNLOGGED TABLE IF NOT EXISTS staging.order (
    order_id text, customer_id bigint, order_date timestamptz, status text, updated_at timestamptz,
    line_number integer, product_code text, quantity integer, unit_price numeric
);
