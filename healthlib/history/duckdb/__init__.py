"""The history in a DuckDB file."""
