{% snapshot dim_product %}
{{ config(unique_key="product_code", check_cols=["category", "list_price"]) }}
-- A snapshot takes one row a member.
SELECT DISTINCT ON (product_code) * FROM staging.product ORDER BY product_code, updated_at DESC
{% endsnapshot %}
