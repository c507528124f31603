{# Six weeks of generated orders, through yesterday or `--vars 'last_day: 2026-04-12'`. #}
{% macro load_sources() %}
  {% set last_day = "date '" ~ var("last_day") ~ "'" if var("last_day", none) else "current_date - 1" %}

  create schema if not exists raw;

  create or replace table raw.customers as
  select
    range + 1 as id,
    'Customer ' || (range + 1) as name,
    ['DE', 'FR', 'NL'][1 + (hash(range) % 3)::int] as country,
    date '2020-01-01' + range::int * 3 as created_at
  from range(500);

  create or replace table raw.orders as
  with days as (select {{ last_day }} - range::int as day from range(42)),
  ids as (
    select day, (day - date '2020-01-01') * 1000 + range as id
    from days, range(400)
    where range < 300 + hash(day) % 20
  )
  select
    id,
    1 + (hash(id, 'customer') % 500)::int as customer_id,
    day + to_seconds((hash(id, 'time') % 86400)::int) as created_at,
    ['web', 'ios', 'android'][1 + (hash(id, 'channel') % 3)::int] as channel,
    if(hash(id, 'status') % 10 = 0, 'cancelled', 'paid') as status,
    (500 + hash(id, 'amount') % 9000)::int as cents
  from ids
  order by created_at;
{% endmacro %}
