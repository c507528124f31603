"""A job's mornings on 60 small tables, beside another checkout's on the same tables.

Usage: python -m benchmarks.mornings [--against CHECKOUT] [--keep FOLDER] [--database]
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import duckdb

from benchmarks import tables
from benchmarks.dbt_project import healthlib
from benchmarks.timing import Cost, report
from healthlib.model.days import DAY

TABLES, ROWS_A_DAY, DAYS, MORNINGS = 60, 300, 90, 3
NAMES = [f"sales_{number:02}" for number in range(TABLES)]
HERE = Path(__file__).parent.parent
ONE_METRIC = "SELECT table_name, day, column_name, value FROM table_metrics WHERE metric = 'null_rate'"


def load(folder: Path, days_back: int, database: bool) -> None:
    """Write every table anew, as it was so many days before the last."""
    whole = folder / "whole.parquet"
    if not whole.exists():
        tables.write(whole, ROWS_A_DAY * (DAYS + MORNINGS), DAYS + MORNINGS)
    rows = f"FROM '{whole}' WHERE sold_on <= DATE '{tables.DAYS.last - DAY * days_back}'"
    with duckdb.connect(folder / "shop.duckdb" if database else ":memory:") as engine:
        for name in NAMES:
            file = folder / f"{name}.parquet"
            engine.execute(f"CREATE OR REPLACE TABLE {name} AS {rows}" if database else f"COPY ({rows}) TO '{file}'")


def configure(project: Path, database: bool) -> Path:
    shutil.rmtree(project, ignore_errors=True)
    project.mkdir()
    lines = ['[sources.shop]\nduckdb = "../shop.duckdb"'] if database else []
    for name in NAMES:
        origin = 'source = "shop"' if database else f'file = "../{name}.parquet"'
        lines.append(f'[tables.{name}]\n{origin}\ntime_column = "sold_on"')
    config = project / "healthlib.toml"
    config.write_text("\n".join(lines))
    return config


def read_one_metric(history: Path) -> Cost:
    with duckdb.connect(history, read_only=True) as engine:
        began = time.process_time()
        engine.sql(ONE_METRIC).to_arrow_table()
        return Cost(0, 0, time.process_time() - began)


def median(costs: list[Cost]) -> Cost:
    return Cost(0, max(cost.megabytes for cost in costs), statistics.median(cost.cpu for cost in costs))


def main(folder: Path, against: Path | None, database: bool = False) -> None:
    folder = folder / ("mornings-database" if database else "mornings")
    folder.mkdir(parents=True, exist_ok=True)
    checkouts = [HERE, *([against.absolute()] if against else [])]
    configs = [configure(folder / f"project-{number}", database) for number in range(len(checkouts))]

    def alert(days_back: int, hour: int) -> list[Cost]:
        now = f"{tables.DAYS.last + DAY * (1 - days_back)}T{hour}:00"
        return [healthlib(*pair, "alert", "--now", now) for pair in zip(checkouts, configs, strict=True)]

    load(folder, MORNINGS, database)
    first, daily, idle = [alert(MORNINGS, 10)], [], []
    for days_back in reversed(range(MORNINGS)):
        load(folder, days_back, database)
        daily.append(alert(days_back, 10))
        idle.append(alert(days_back, 11))
    histories = [config.parent / "data/history.duckdb" for config in configs]
    reads = [[read_one_metric(history) for history in histories] for _ in range(5)]
    for work, rounds in (
        (f"The first run on {TABLES} tables", first),
        ("A daily run", daily),
        ("A run with nothing new", idle),
        ("One metric of all tables, with SQL", reads),
    ):
        ours, *theirs = (median(list(costs)) for costs in zip(*rounds, strict=True))
        report(work, ours, "the other checkout", *theirs, cpu=True)
    size, *others = (history.stat().st_size / 1e6 for history in histories)
    ratio = "".join(f"{size / other:6.2f}x the other checkout ({other:.0f} MB)" for other in others)
    print(f"{'Their history':60} {size:6.0f} MB {ratio}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    parser.add_argument("--database", action="store_true", help="tables of one DuckDB file, in place of Parquet files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main((options.keep or Path(scratch)).absolute(), options.against, options.database)
