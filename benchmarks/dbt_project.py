"""The daily run of a generated dbt project, against another checkout's on the same tables.

Usage: python -m benchmarks.dbt_project [--models N] [--against CHECKOUT] [--keep FOLDER]
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from datetime import date
from pathlib import Path

import duckdb
import tomlkit
import yaml

from benchmarks.timing import Cost, report, run, side_by_side
from healthlib.model.days import DAY
from healthlib.tasks.context import Monitor
from tests.support.dbt import dbt

LAST = date(2026, 6, 30)
DAYS, ROWS_A_DAY = 130, 500
CHAIN = 10  # models that are built from one source: a view, and tables that each read the one before
YESTERDAY, TODAY = f"{LAST}T06:00", f"{LAST + DAY}T06:00"
HERE = Path(__file__).parents[1]

_ROWS = f"""
    SELECT range AS id, DATE '{LAST}' - {DAYS - 1} + CAST(range // {ROWS_A_DAY} AS INT) AS day,
        CAST(random() * 1e5 AS INT) AS customer_id, round(exp(3 + random()), 2) AS amount,
        1 + CAST(random() * 5 AS INT) AS quantity, random() < 0.2 AS is_gift,
        ['web', 'ios', 'android', 'store'][1 + CAST(floor(random() * 4) AS INT)] AS channel,
        ['DE', 'FR', 'NL'][1 + CAST(floor(random() * 3) AS INT)] AS country,
        if(random() < 0.3, NULL, concat('code ', CAST(random() * 1e4 AS INT))) AS coupon
    FROM range({DAYS * ROWS_A_DAY}) WHERE random() < 0.9
"""


def generate(folder: Path, models: int) -> None:
    (folder / "models").mkdir(parents=True)
    sources, names = [f"orders_{n}" for n in range(0, models, CHAIN)], [f"orders_{n:03}" for n in range(models)]
    with duckdb.connect(folder / "shop.duckdb") as database:
        database.execute("SET threads = 1; SELECT setseed(0); CREATE SCHEMA raw")
        for source in sources:
            database.execute(f"CREATE TABLE raw.{source} AS {_ROWS}")
    for number, name in enumerate(names):
        kind, parent = ("table", f"ref('{names[number - 1]}')") if number % CHAIN else ("view", None)
        parent = parent or f"source('raw', 'orders_{number}')"
        sql = f"{{{{ config(materialized='{kind}') }}}} SELECT * FROM {{{{ {parent} }}}}"
        (folder / "models" / f"{name}.sql").write_text(sql)
    files = {
        "dbt_project.yml": {"name": "shop", "profile": "shop"},
        "profiles.yml": {"shop": {"target": "dev", "outputs": {"dev": {"type": "duckdb", "path": "shop.duckdb"}}}},
        "models/shop.yml": {
            "sources": [{"name": "raw", "tables": [{"name": name} for name in sources]}],
            "models": [{"name": x, "columns": [{"name": "id", "data_tests": ["unique", "not_null"]}]} for x in names],
        },
    }
    for name, content in files.items():
        (folder / name).write_text(yaml.safe_dump(content))
    dbt(folder, "run")


def healthlib(checkout: Path, config: Path, *arguments: object) -> Cost:
    """Generated rows have a finding now and then, which is exit code 1."""
    return run(sys.executable, "-m", "healthlib", *arguments, "--config", config, folder=checkout, worst_code=1)


def daily(checkout: Path, config: Path) -> Callable[[], Cost]:
    """Each run starts from the history as yesterday's run left it."""
    history = config.with_suffix(".duckdb")
    if not (saved := history.with_suffix(".yesterday")).exists():
        healthlib(checkout, config, "alert", "--now", YESTERDAY)
        shutil.copy(history, saved)

    def once() -> Cost:
        shutil.copy(saved, history)
        return healthlib(checkout, config, "alert", "--now", TODAY)

    return once


def main(folder: Path, models: int, against: Path | None, repeats: int) -> None:
    folder = folder / f"dbt-{models}"
    ours, theirs = folder / "ours.toml", folder / "theirs.toml"
    if not folder.exists():
        generate(folder, models)
        ours.write_text('[history]\npath = "ours.duckdb"\n')
        added = healthlib(HERE, ours, "add", folder / "target/manifest.json", "--now", YESTERDAY)
        report(f"Adding a dbt project of {models} models", added)
    runs = [daily(HERE, ours)]
    if against:
        tables = {
            name: {"source": "shop", "table": table.table, "time_column": table.time_column, "key": list(table.key)}
            for name, table in Monitor.open(ours).config.tables.items()
        }
        shared = {"history": {"path": "theirs.duckdb"}, "sources": {"shop": {"duckdb": "shop.duckdb"}}}
        theirs.write_text(tomlkit.dumps(shared | {"tables": tables}))
        runs.append(daily(against.absolute(), theirs))
    mine, *other = side_by_side(runs, repeats)
    report(f"A daily run of {models} dbt models", mine, "the other checkout", *other)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--models", type=int, default=200, help="of the dbt project")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="another healthlib, for that project's tables")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the data here, for the next run")


if __name__ == "__main__":
    add_options(parser := argparse.ArgumentParser(description=__doc__))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main((options.keep or Path(scratch)).absolute(), options.models, options.against, options.repeats)
