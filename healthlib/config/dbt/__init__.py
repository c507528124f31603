"""A dbt project as tables and a source. dbt itself is never imported."""
