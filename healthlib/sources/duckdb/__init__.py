"""DuckDB: a database as a source, and the engine that files are read with."""
