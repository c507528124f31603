groups:
  - name: finance
    owner: {name: Finance team}

sources:
  - name: raw
    tables:
      - name: orders
        config:
          loaded_at_field: created_at
          freshness:
            error_after: {count: 36, period: hour}
        columns:
          - name: customer_id
            data_tests:
              - relationships:
                  arguments: {to: "source('raw', 'customers')", field: id}
      - name: customers

models:
  - name: fct_orders
    config:
      tags: [finance]
      group: finance
      meta:
        healthlib:
          due: "06:00"
          sensitivity: {amount: high}
          metrics:
            - {name: revenue, sql: sum(amount), by: [channel]}
    columns:
      - name: order_id
        data_tests: [unique, not_null]
      - name: customer_id
        data_tests:
          - relationships:
              arguments: {to: "ref('dim_customers')", field: customer_id}

  - name: dim_customers
    columns:
      - name: name
        data_tests: [unique]
      - name: customer_id
        data_tests: [unique, not_null]

  - name: weekly_revenue
    config:
      tags: [finance]
      group: finance

exposures:
  - name: revenue_dashboard
    type: dashboard
    owner: {name: Finance team}
    depends_on: ["ref('weekly_revenue')", "ref('dim_customers')"]
