"""The same comparison with datacompy on Polars. It needs datacompy and duckdb. Usage: OLD NEW"""

import sys

import duckdb
from datacompy import PolarsCompare

old, new = (duckdb.connect(path, read_only=True).table("sales").pl() for path in sys.argv[1:3])
print(PolarsCompare(old, new, join_columns="sale_id").report())
