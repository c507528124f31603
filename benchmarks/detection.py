"""How many planted faults the automatic monitoring catches on a table, and how often it speaks without one.

Usage: python -m benchmarks.detection [FILE.parquet TIME_COLUMN]... [--seed N]

With no file, it uses the bundled flights. Give it your own table to see what to expect of it.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Callable
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_numeric_dtype, is_string_dtype

from healthlib.bundle import ROOT
from healthlib.config import from_mapping
from healthlib.tasks import judging
from healthlib.tasks.context import Monitor
from healthlib.tasks.profile import measuring

LEARNING_DAYS = 35
EVERY = 8  # days between faults, so that each baseline holds several, on all weekdays


def _is_quantity(values: pd.Series) -> bool:
    return is_numeric_dtype(values) and values.dtype != bool and values.quantile(0.25) > 0


def _has_cents(values: pd.Series) -> bool:
    return is_float_dtype(values) and (values % 1 > 0).mean() > 0.5


ROW_FAULTS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "nothing loaded": lambda rows: rows.head(0),
    "load stopped at 55%": lambda rows: rows.head(len(rows) * 55 // 100),
    "every other row lost": lambda rows: rows[::2],
    "a third loaded twice": lambda rows: pd.concat([rows, rows[::3]]),
}
# Which columns it can happen to, one row in how many it strikes, and what it does to them.
VALUE_FAULTS: dict[str, tuple[Callable[[pd.Series], bool], int, Callable[[pd.Series], object]]] = {
    "a fifth empty": (lambda values: True, 5, lambda values: None),
    "sign flipped in half": (_is_quantity, 2, lambda values: -values),
    "-999 in a tenth": (_is_quantity, 10, lambda values: -999),
    "tripled": (_is_quantity, 1, lambda values: 3 * values),
    "decimals cut off": (_has_cents, 1, lambda values: values // 1),
    "text cut to one letter": (lambda v: is_string_dtype(v) and v.str.len().mean() > 2, 1, lambda v: v.str[:1]),
    "wrong encoding in a quarter": (is_string_dtype, 4, lambda values: values + "Ã¼"),
    "first value repeated": (lambda values: values.nunique() > 4, 1, lambda values: values.dropna().iloc[0]),
}


def break_day(rows: pd.DataFrame, time: str, rng: np.random.Generator) -> tuple[pd.DataFrame, str, str | None]:
    """The day with one fault, that fault's name, and its column if it has one."""
    while (name := str(rng.choice([*ROW_FAULTS, *VALUE_FAULTS]))) not in ROW_FAULTS:
        fits, step, damage = VALUE_FAULTS[name]
        if columns := [c for c in rows if c != time and rows[c].count() > 0.9 * len(rows) and fits(rows[c].dropna())]:
            column = str(rng.choice(columns))
            struck = np.arange(len(rows)) % step == 0
            return rows.assign(**{column: rows[column].mask(struck, damage(rows[column]))}), name, column
    return ROW_FAULTS[name](rows), name, None


def findings(rows: pd.DataFrame, time: str, first: date, last: date) -> set[tuple[date, str | None]]:
    with tempfile.TemporaryDirectory() as folder:
        rows.to_parquet(Path(folder, "rows.parquet"), index=False)
        table = {"file": "rows.parquet", "time_column": time}
        monitor = Monitor.open(from_mapping({"tables": {"rows": table}}, Path(folder, "healthlib.toml")))
        measuring.profile(monitor, first=first, last=last)
        return {(each.day, each.column) for each in judging.backtest(monitor, first=first, last=last)[0].findings}


def score(path: Path, time: str, seed: int) -> None:
    table = pd.read_parquet(path, dtype_backend="numpy_nullable")
    days = dict(iter(table.groupby(pd.to_datetime(table[time]).dt.date)))
    first, last = min(days), max(days)
    judged = list(pd.date_range(first, last).date[LEARNING_DAYS:])
    spoke = {day for day, _ in findings(table, time, first, last)} & set(judged)
    planted: Counter[str] = Counter()
    caught: Counter[str] = Counter()
    rng = np.random.default_rng(seed)
    for start in rng.choice(EVERY, 3, replace=False):
        broken = {day: break_day(days[day], time, rng) for day in judged[start::EVERY] if len(days.get(day, ())) >= 20}
        found = findings(pd.concat((days | {day: each[0] for day, each in broken.items()}).values()), time, first, last)
        for day, (_, name, column) in broken.items():
            planted[name] += 1
            caught[name] += any(day == seen and column in (None, named) for seen, named in found)
    missed = ", ".join(f"{name} ({count} of {planted[name]})" for name, count in (planted - caught).items())
    print(
        f"{path.stem}: caught {caught.total()} of {planted.total()} ({caught.total() / (planted.total() or 1):.0%}); "
        f"untouched, findings on {len(spoke)} of {len(judged)} days. Missed: {missed or 'none'}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[str(ROOT / "data" / "flights.parquet"), "flight_date"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for file, time_column in zip(options.tables[::2], options.tables[1::2], strict=True):
        score(Path(file), time_column, options.seed)
