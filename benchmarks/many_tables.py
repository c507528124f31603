"""A history of 200 generated tables of 30 columns, and the judging of one day of it.

Usage: python -m benchmarks.many_tables build FOLDER DAYS, then: judge FOLDER
"""

import sys
from dataclasses import replace
from datetime import date
from pathlib import Path

import duckdb

from healthlib.model.days import DAY, DayRange
from healthlib.model.tables import TableState
from healthlib.tasks.alert import incidents
from healthlib.tasks.context import Monitor
from healthlib.tasks.profile import measuring

TABLES = 200
LAST = date(2026, 6, 30)
NOW = f"{LAST + DAY}T06:00"

_KINDS = [
    "CAST(random() * 1e6 AS BIGINT)",
    "round(exp(3 + random()), 2)",
    "if(random() < 0.05, NULL, concat('note ', CAST(random() * 1e5 AS INT)))",
    "list_value('web', 'ios', 'android', 'store')[1 + CAST(floor(random() * 4) AS INT)]",
    "day + INTERVAL (CAST(random() * 86000 AS INT)) SECOND",
]


def build(folder: Path, days: int) -> None:
    """One table is really profiled, and its days are stored under every name."""
    config = folder / "healthlib.toml"
    if config.exists():
        return
    folder.mkdir(parents=True)
    span, names = DayRange.ending(LAST, days), [f"table_{number:03}" for number in range(TABLES)]
    columns = ", ".join(f"{_KINDS[number % len(_KINDS)]} AS column_{number}" for number in range(1, 30))
    dated = f"SELECT DATE '{span.first}' + CAST(range // 400 AS INT) AS day FROM range({400 * days})"
    rows = f"SELECT day, {columns} FROM ({dated}) WHERE random() < 0.9"
    duckdb.execute(f"SELECT setseed(0); COPY ({rows}) TO '{folder}/rows.parquet'")
    config.write_text("".join(f'[tables.{name}]\nfile = "rows.parquet"\ntime_column = "day"\n' for name in names))
    monitor = Monitor.open(config, NOW)
    history = monitor.history
    measuring.profile(monitor, names[:1], span.first, span.last)
    records = [*history.profiles(monitor.config.table(names[0])), *history.get(TableState)]
    for start in range(0, len(records), 30):  # as in real use, a day's tables lie together
        history.write(replace(record, table=name) for record in records[start : start + 30] for name in names)
    history.write(incidents.judge_tables(Monitor.open(config, f"{LAST}T06:00")).put)


def judge(folder: Path) -> None:
    report = incidents.judge_tables(Monitor.open(folder / "healthlib.toml", NOW))
    if [summary.judged_day for summary in report.summaries] != [LAST] * TABLES or report.errors:
        sys.exit("Not every table was judged.")


if __name__ == "__main__":
    if sys.argv[1] == "build":
        build(Path(sys.argv[2]), int(sys.argv[3]))
    else:
        judge(Path(sys.argv[2]))
