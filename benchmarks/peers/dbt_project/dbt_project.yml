name: shop
profile: shop

flags:
  send_anonymous_usage_stats: false

snapshots:
  shop:
    +strategy: check
    +updated_at: updated_at
    +snapshot_meta_column_names:
      dbt_valid_from: valid_from
      dbt_valid_to: valid_to
