"""One full join that counts each column's changed rows, with DuckDB's default memory. Usage: OLD NEW"""

import sys

import duckdb

with duckdb.connect() as engine:
    engine.execute(f"ATTACH '{sys.argv[1]}' AS before (READ_ONLY); ATTACH '{sys.argv[2]}' AS after (READ_ONLY)")
    names = engine.table("before.sales").columns
    counts = [f"count(*) FILTER (was.{name} IS DISTINCT FROM now.{name})" for name in names]
    joined = "before.sales AS was FULL JOIN after.sales AS now ON was.sale_id = now.sale_id"
    print(dict(zip(names, engine.sql(f"SELECT {', '.join(counts)} FROM {joined}").fetchall()[0], strict=True)))
