name: shop
profile: shop

flags:
  send_anonymous_usage_stats: false

# This stands in for the loader that would fill the sources.
on-run-start: "{{ load_sources() }}"

models:
  shop:
    +materialized: table
