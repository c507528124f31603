"""Start watching a table."""
