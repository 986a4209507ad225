-- Adds %(members)s customers with one version each, and five two-line orders for each of them,
-- with the entries in format 1's control tables that a worker would have made. Ids are multiples of %(gap)s.
-- The products, the calendar and the batch are those that the worker has loaded already.
CREATE TEMPORARY TABLE known AS
SELECT (SELECT max(batch_id) FROM etl.batch) AS batch_id,
    (SELECT max(customer_key) FROM dw.dim_customer) AS last_key,
    array_agg(product_key ORDER BY product_key) AS product_keys,
    array_agg(product_code ORDER BY product_key) AS product_codes
FROM dw.dim_product;

INSERT INTO dw.dim_customer (
    customer_key, customer_id, first_name, surname, gender, signup_date, marital_status, city,
    country, valid_from, is_current, is_inferred, inserted_batch_id, updated_batch_id
)
SELECT last_key + n, n * %(gap)s, 'Blip', 'Demoson', 'X', '2023-01-01', 'S', 'Lisbon',
    'Portugal', '2023-01-01Z', true, false, batch_id, batch_id
FROM known, generate_series(1::bigint, %(members)s) AS n;

SELECT setval(pg_get_serial_sequence('dw.dim_customer', 'customer_key'), max(customer_key))
FROM dw.dim_customer;

INSERT INTO etl.change (
    dimension, member, at, own_time, arrival, batch_id, position, deleted, "values"
)
SELECT 'customer', n * %(gap)s, '2023-01-01Z', '2023-01-01Z', 1700000000000000 + n, batch_id, 0, false,
    '{"first_name": "Blip", "surname": "Demoson", "gender": "X", "signup_date": "2023-01-01",
      "marital_status": "S", "city": "Lisbon", "country": "Portugal"}'
FROM known, generate_series(1::bigint, %(members)s) AS n;

CREATE TEMPORARY VIEW orders AS
SELECT n, (n * %(gap)s)::text AS order_id, 1 + mod(n * 7919, %(members)s) AS member,
    timestamptz '2024-01-01Z' + interval '1 second' * mod(n, 86400)
        + interval '24 hours' * ((n - 1) * 31 / (5 * %(members)s)) AS placed,
    20240101 + (n - 1) * 31 / (5 * %(members)s) AS date_key
FROM generate_series(1::bigint, 5 * %(members)s) AS n;

INSERT INTO dw.fact_order_line (
    order_id, line_number, order_date, date_key, status, customer_key, customer_id,
    product_key, product_code, quantity, unit_price, inserted_batch_id, updated_batch_id
)
SELECT order_id, line, placed, date_key, 'placed', last_key + member, member * %(gap)s,
    product_keys[1 + mod(n + line, cardinality(product_keys))],
    product_codes[1 + mod(n + line, cardinality(product_keys))], line, 9.99, batch_id, batch_id
FROM known, (SELECT *, generate_series(1, 2) AS line FROM orders) AS lines;

INSERT INTO etl.fact_head (fact, member, at, newest, is_newest, arrival, batch_id, rows)
SELECT 'order_line', order_id, placed, placed, true, 1700000000000000 + n, batch_id, 2
FROM known, orders;
