"""Choose constants of the automatic monitoring on some tables, and judge the choice on a table that was left out.

Usage: python -m benchmarks.constants FOLDER [NAME=VALUE[,NAME=VALUE]]... [--seed N] [--copies N] [--price N]

FOLDER holds Parquet files, and a `tables.toml` with a section for each: its `time_column`, and optionally its
`last_day` and the `events` on which a finding is fair, such as "2026-03-01" or "2026-12-24..2026-12-26". Each further
argument is a candidate: some of healthlib/model/constants.py with other values. Those that stand there are one too.
"""

import argparse
import multiprocessing
import os
import pickle
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from healthlib.model import constants

# The rest of healthlib reads the constants as it is imported, so it is imported only once they are set.

Candidate = Mapping[str, float]


class Score(NamedTuple):
    caught: float  # of 100 planted faults
    noise: float  # findings on 100 ordinary days

    def __str__(self) -> str:
        return f"caught {self.caught:5.1f}, noise {self.noise:4.1f}"


def prepare(path: Path, about: dict[str, Any], kept: Path, seed: int, copies: int) -> None:
    """Measure a table, untouched and with faults, once for all candidates."""
    import pandas as pd

    from benchmarks import detection

    time, last_day = about["time_column"], about.get("last_day", date.max)
    days = {day: rows for day, rows in detection.days_of(path, time).items() if day <= last_day}
    ordinary = set(detection.judged_days(days)) - {day for text in about.get("events", ()) for day in _days(text)}
    versions = [(pd.concat(days.values()), {}), *detection.broken_copies(days, time, seed, copies)]
    cases = [(detection.measured(rows, time, min(days), max(days)), faults) for rows, faults in versions]
    kept.write_bytes(pickle.dumps((ordinary, cases)))


def score(kept: Path, candidate: Candidate) -> Score:
    """It needs a process of its own."""
    vars(constants).update(candidate)
    from benchmarks import detection

    ordinary, [(untouched, _), *broken] = pickle.loads(kept.read_bytes())
    spoke = ordinary.intersection(day for day, _ in detection.findings_of(untouched))
    caught = []
    for inputs, faults in broken:
        found = detection.findings_of(inputs)
        caught += [detection.is_caught(day, column, found) for day, (_, column) in faults.items()]
    return Score(100 * mean(caught or [0]), 100 * len(spoke) / max(len(ordinary), 1))


def chosen_without_each(scores: Mapping[str, Mapping[str, Score]], price: float) -> dict[str, str]:
    """For each table, the candidate that does best on all others. `scores` are by candidate and table."""

    def worth(candidate: str, left_out: str) -> float:
        return mean(own.caught - price * own.noise for name, own in scores[candidate].items() if name != left_out)

    tables = next(iter(scores.values()))
    return {table: max(scores, key=lambda candidate: worth(candidate, table)) for table in tables}


def _overall(scores: Sequence[Score]) -> Score:
    return Score(mean(own.caught for own in scores), mean(own.noise for own in scores))


def _days(text: str) -> list[date]:
    first, _, last = text.partition("..")
    start, end = date.fromisoformat(first), date.fromisoformat(last or first)
    return [start + timedelta(count) for count in range((end - start).days + 1)]


def _candidate(text: str) -> Candidate:
    values = {name: float(value) for name, _, value in (part.partition("=") for part in text.split(","))}
    if unknown := [name for name in values if not (name.isupper() and hasattr(constants, name))]:
        raise argparse.ArgumentTypeError(f"healthlib/model/constants.py has no {unknown[0]}")
    return values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("candidates", nargs="*", type=_candidate)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--copies", type=int, default=1, help="of each table, with faults")
    parser.add_argument("--price", type=float, default=3, help="points of faults caught that a point of noise is worth")
    options = parser.parse_args()
    tables = tomllib.loads((options.folder / "tables.toml").read_text(encoding="utf-8"))
    if len(tables) < 2:
        parser.error("It takes two tables at least to leave one out.")
    candidates: dict[str, Candidate] = {"as they stand": {}}
    candidates |= {",".join(f"{k}={v:g}" for k, v in values.items()): values for values in options.candidates}

    processes = multiprocessing.get_context("spawn").Pool(os.cpu_count(), maxtasksperchild=1)
    with tempfile.TemporaryDirectory() as folder, processes as pool:
        kept = {name: Path(folder, name) for name in tables}
        work = [(options.folder / f"{x}.parquet", tables[x], kept[x], options.seed, options.copies) for x in tables]
        pool.starmap(prepare, work, chunksize=1)
        scores = {}
        for label, candidate in candidates.items():
            found = pool.starmap(score, [(path, candidate) for path in kept.values()], chunksize=1)
            scores[label] = dict(zip(tables, found, strict=True))
            print(f"{label:40} {_overall(found)}", flush=True)

    print("\nEach table, with the candidate that is best on the others:")
    chosen = chosen_without_each(scores, options.price)
    for table, label in chosen.items():
        print(f"{table:20} {scores[label][table]}  {label}")
    print(f"{'On tables left out':20} {_overall([scores[label][table] for table, label in chosen.items()])}")


if __name__ == "__main__":
    main()
