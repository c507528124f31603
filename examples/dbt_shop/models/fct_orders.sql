{{ config(alias='sales') }}

select * from {{ ref('int_paid_orders') }}
