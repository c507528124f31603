"""`diff` of two builds of the benchmark's table, beside the join that an analyst would write, and beside datacompy.

Usage: python -m benchmarks.diff DATABASE [--datacompy PYTHON]
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb

from benchmarks.timing import report, run, side_by_side

HERE = Path(__file__).parent
CHANGES = {
    "nothing changed": "FROM sales",
    "one region's prices changed": "SELECT * REPLACE (if(region = 'R7', price + 1, price) AS price) FROM sales",
    "all prices changed, and rows lost": "SELECT * REPLACE (price + 1 AS price) FROM sales WHERE sale_id % 20 > 0",
}


def changed(data: Path, number: int, select: str) -> Path:
    path = data.with_name(f"{data.stem}-changed-{number}.duckdb")
    if not path.exists():
        with duckdb.connect() as engine:
            engine.execute(f"ATTACH '{data}' AS old (READ_ONLY); ATTACH '{path}' AS new; USE old")
            engine.execute(f"CREATE TABLE new.sales AS FROM sales LIMIT 0; INSERT INTO new.sales {select}")
    return path


def main(data: Path, repeats: int, datacompy: str | None) -> None:
    for number, (change, select) in enumerate(CHANGES.items()):
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
            new = pool.submit(changed, data, number, select).result()
        runs = [
            lambda new=new: run(sys.executable, "-m", "healthlib", "diff", data, new, "--key", "sale_id", worst_code=1),
            lambda new=new: run(sys.executable, HERE / "diff_by_hand.py", data, new),
        ]
        ours, plain = side_by_side(runs, repeats)
        report(f"diff, {change}", ours, "the SQL", plain)
        if number == 1:
            report("The SQL for that", plain)
            if datacompy:
                report("datacompy for that", run(datacompy, HERE / "with_datacompy.py", data, new), "healthlib", ours)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", type=Path, help="one that benchmarks.speed has left with --keep")
    parser.add_argument("--datacompy", metavar="PYTHON")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    main(arguments.database.absolute(), arguments.repeats, arguments.datacompy)
