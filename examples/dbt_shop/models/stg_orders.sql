{{ config(materialized='view') }}

select id as order_id, customer_id, created_at, channel, status, cents / 100 as amount
from {{ source('raw', 'orders') }}
