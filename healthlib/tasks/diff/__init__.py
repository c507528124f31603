"""What differs between two tables, or two builds of a dbt project. Nothing is stored or sent."""
