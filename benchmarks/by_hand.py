"""The yardstick: the audit query that an analyst writes without a tool, run once for each day.

Usage: python by_hand.py DATABASE LAST_DAY DAYS

It gets rows, empty and distinct values, minimum and maximum of each column, and stores nothing.
"""

import sys
from datetime import date, timedelta

import duckdb


def audit(column: str, is_text: bool, day: date) -> str:
    filled = f"NULLIF({column}, '')" if is_text else column
    distinct = f"COUNT(DISTINCT {filled})"
    return (
        f"SELECT '{column}', COUNT(*), COUNT(*) - COUNT({filled}), {distinct}, {distinct} / COUNT(*), "
        f"CAST(MIN({filled}) AS TEXT), CAST(MAX({filled}) AS TEXT) FROM sales WHERE sold_on = DATE '{day}'"
    )


with duckdb.connect(sys.argv[1], read_only=True) as database:
    shape = database.table("sales")
    texts = {name: kind.id == "varchar" for name, kind in zip(shape.columns, shape.types, strict=True)}
    for age in range(int(sys.argv[3])):
        day = date.fromisoformat(sys.argv[2]) - timedelta(age)
        database.execute(" UNION ALL ".join(audit(name, is_text, day) for name, is_text in texts.items())).fetchall()
