-- dlt dates a version by its load. These views date it by its record, which is in dlt's favour.
CREATE SCHEMA IF NOT EXISTS dw;

CREATE OR REPLACE VIEW dw.dim_customer AS
SELECT id AS customer_id, maritalstatus AS marital_status, city, country, updatedat AS valid_from,
    lead(updatedat) OVER (PARTITION BY id ORDER BY updatedat) AS valid_to
FROM shop.customer;

CREATE OR REPLACE VIEW dw.dim_product AS
SELECT code AS product_code, category, listprice AS list_price, updatedat AS valid_from,
    lead(updatedat) OVER (PARTITION BY code ORDER BY updatedat) AS valid_to
FROM shop.product;

CREATE OR REPLACE VIEW dw.fact_order_line AS
SELECT id AS order_id, linenumber AS line_number, orderdate AS order_date, status,
    customerid AS customer_id, product AS product_code, quantity, unitprice AS unit_price
FROM shop.order_line;
