"""Text to numbers and times, in DuckDB's SQL."""
