select date_trunc('week', created_at)::date as week, channel, count(*) as orders, sum(amount) as revenue
from {{ ref('fct_orders') }}
group by all
