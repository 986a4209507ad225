{% snapshot dim_customer %}
{{ config(unique_key="customer_id", check_cols=["marital_status", "city", "country"]) }}
-- A snapshot takes one row a member.
SELECT DISTINCT ON (customer_id) * FROM staging.customer ORDER BY customer_id, updated_at DESC
{% endsnapshot %}
