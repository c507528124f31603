"""Whole processes side by side: healthlib against hand-written SQL. It prints ratios and peak memory."""

import argparse
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import dbt_project, diff, files, lineage, mornings, postgres, rules, spark
from benchmarks.tables import DAYS, build
from benchmarks.timing import Cost, report, run, side_by_side
from healthlib.model.days import DAY

HERE = Path(__file__).parent
HEALTHLIB = [sys.executable, "-m", "healthlib"]


def built(folder: Path, rows: int) -> dict[str, Path]:
    """In a process of its own, because a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(build, folder, rows).result()


def config_for(data: Path) -> Path:
    config = data.with_name(f"{data.name}.project") / "healthlib.toml"
    config.parent.mkdir(exist_ok=True)
    origin = f'file = "../{data.name}"' if data.suffix == ".parquet" else 'source = "shop"'
    source = "" if data.suffix == ".parquet" else f'[sources.shop]\nduckdb = "../{data.name}"\n'
    config.write_text(f'{source}[tables.sales]\n{origin}\ntime_column = "sold_on"\n')
    return config


def backfill(data: Path) -> Callable[[], Cost]:
    def once() -> Cost:
        config = config_for(data)
        shutil.rmtree(config.parent / "data", ignore_errors=True)
        return run(*HEALTHLIB, "profile", "--config", config, "--from", DAYS.first, "--to", DAYS.last)

    return once


def by_hand(data: Path, days: int = len(DAYS)) -> Callable[[], Cost]:
    return lambda: run(sys.executable, HERE / "by_hand.py", data, DAYS.last, days)


def main(folder: Path, options: argparse.Namespace) -> None:
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {options.rows:,} rows")
    data, repeats = built(folder, options.rows), options.repeats
    ordered, parquet, plain = side_by_side(
        [backfill(data["ordered"]), backfill(data["parquet"]), by_hand(data["ordered"])], repeats
    )
    report("90 days, rows in day order", ordered, "the SQL", plain)
    report("90 days, Parquet", parquet, "the SQL on the database", plain)
    shuffled, slow = side_by_side([backfill(data["shuffled"]), by_hand(data["shuffled"])], 1)
    report("90 days, rows shuffled", shuffled, "the SQL", slow)

    def daily() -> Cost:
        now = f"{DAYS.last + DAY}T06:00"
        data["ordered"].touch()  # as a load would, or the table would be skipped
        return run(sys.executable, "-m", "healthlib.alert", "--config", config_for(data["ordered"]), "--now", now)

    daily()  # the first run also looks for days before the backfill
    alert, three_days = side_by_side([daily, by_hand(data["ordered"], 3)], repeats + 2)
    report("A daily alert run", alert, "the SQL for three days", three_days)
    rules.main(data["ordered"], repeats, options.soda)
    diff.main(data["ordered"], repeats, options.datacompy)
    lineage.main(folder, options.models, repeats)
    files.text(folder, repeats)
    report("healthlib --help", *side_by_side([lambda: run(*HEALTHLIB, "--help")], 5))

    def judge(years: int) -> Callable[[], Cost]:
        project = folder / f"many-{years}"
        run(sys.executable, "-m", "benchmarks.many_tables", "build", project, 365 * years)
        return lambda: run(sys.executable, "-m", "benchmarks.many_tables", "judge", project)

    one, three = side_by_side([judge(1), judge(3)], repeats)
    report("Judging 200 tables, one year stored", one)
    report("Judging 200 tables, three years stored", three, "one year", one)
    mornings.main(folder, options.against)
    dbt_project.main(folder, options.models, options.against, repeats)
    if options.soda:
        soda = run(options.soda, HERE / "with_soda.py", data["ordered"], DAYS.last, len(DAYS))
        report("Soda Core, 90 days in day order", soda, "healthlib", ordered)
    if options.large:
        large = built(folder, 10 * options.rows)
        for layout, small in (("ordered", ordered), ("shuffled", shuffled)):
            report(f"Ten times the rows, {layout}", backfill(large[layout])(), "the smaller table", small)
        files.growth(folder, options.rows)
    postgres.main(folder, repeats)  # last, as loading their tables raises this process's peak memory
    spark.main(folder, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    dbt_project.add_options(parser)
    parser.add_argument("--large", action="store_true", help="also ten times the rows, which takes 15 GB of disk")
    parser.add_argument("--soda", metavar="PYTHON", help="the Python of an environment that has soda-duckdb")
    parser.add_argument("--datacompy", metavar="PYTHON", help="that of one that has datacompy and duckdb")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        place = arguments.keep or Path(scratch)
        place.mkdir(parents=True, exist_ok=True)
        main(place.absolute(), arguments)
