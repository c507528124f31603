"""How many planted faults the automatic monitoring catches on a table, and how often it speaks without one.

Usage: python -m benchmarks.detection [FILE.parquet TIME_COLUMN]... [--seed N]

With no file, it uses the bundled flights. Give it your own table to see what to expect of it.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_float_dtype, is_numeric_dtype, is_string_dtype

from healthlib.bundle import ROOT
from healthlib.checks.evaluation import evaluate
from healthlib.checks.inputs import CheckInputs
from healthlib.config import from_mapping
from healthlib.model.days import DayRange
from healthlib.tasks import judging
from healthlib.tasks.context import Monitor
from healthlib.tasks.profile import measuring

LEARNING_DAYS = 35
EVERY = 8  # days between faults, so that each baseline holds several, on all weekdays

Faults = dict[date, tuple[str, str | None]]  # each with its name, and its column if it has one


def _is_quantity(values: pd.Series) -> bool:
    return is_numeric_dtype(values) and not is_bool_dtype(values) and values.quantile(0.25) > 0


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


def measured(rows: pd.DataFrame, time: str, first: date, last: date) -> CheckInputs:
    """All that judging takes, with the default settings."""
    with tempfile.TemporaryDirectory() as folder:
        rows.to_parquet(Path(folder, "rows.parquet"), index=False)
        table = {"file": "rows.parquet", "time_column": time}
        monitor = Monitor.open(from_mapping({"tables": {"rows": table}}, Path(folder, "healthlib.toml")))
        measuring.profile(monitor, first=first, last=last)
        return next(judging.gather(monitor, {"rows": DayRange(first, last)}))


def findings_of(inputs: CheckInputs) -> set[tuple[date, str | None]]:
    return {(finding.day, finding.column) for finding in evaluate(inputs).findings()}


def days_of(path: Path, time: str) -> dict[date, pd.DataFrame]:
    table = pd.read_parquet(path, dtype_backend="numpy_nullable")
    return dict(iter(table.groupby(pd.to_datetime(table[time]).dt.date)))


def judged_days(days: Collection[date]) -> list[date]:
    return list(pd.date_range(min(days), max(days)).date[LEARNING_DAYS:])


def broken_copies(
    days: dict[date, pd.DataFrame], time: str, seed: int, count: int
) -> Iterator[tuple[pd.DataFrame, Faults]]:
    rng = np.random.default_rng(seed)
    for start in rng.choice(EVERY, count, replace=False):
        chosen = [day for day in judged_days(days)[start::EVERY] if len(days.get(day, ())) >= 20]
        broken = {day: break_day(days[day], time, rng) for day in chosen}
        rows = pd.concat((days | {day: rows for day, (rows, _, _) in broken.items()}).values())
        yield rows, {day: (name, column) for day, (_, name, column) in broken.items()}


def is_caught(day: date, column: str | None, found: Collection[tuple[date, str | None]]) -> bool:
    return any(day == seen and column in (None, named) for seen, named in found)


def score(path: Path, time: str, seed: int) -> None:
    days = days_of(path, time)
    first, last, judged = min(days), max(days), judged_days(days)
    spoke = {day for day, _ in findings_of(measured(pd.concat(days.values()), time, first, last))} & set(judged)
    planted: Counter[str] = Counter()
    caught: Counter[str] = Counter()
    for rows, faults in broken_copies(days, time, seed, 3):
        found = findings_of(measured(rows, time, first, last))
        for day, (name, column) in faults.items():
            planted[name] += 1
            caught[name] += is_caught(day, column, found)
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
