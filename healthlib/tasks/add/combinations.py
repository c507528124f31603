"""Find the columns that together tell a table's rows apart, and do so by design.

Had the rows drawn their values at random, some would share them all. Where chance would have made many such pairs and
there is none, something keeps the rows apart. A column whose values do not recur, such as an amount or the time of an
event, can show nothing of the kind, and is never a part.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import islice

import numpy as np

from healthlib.checks.tuning import keys
from healthlib.model.arithmetic import Array
from healthlib.model.days import DAILY, DAY, EPOCH, DayRange, Period
from healthlib.model.names import words
from healthlib.model.profiles import Kind
from healthlib.profiling.groups.choice import LABELS, possible_keys
from healthlib.profiling.privacy import policy_of
from healthlib.sources.base import Column
from healthlib.tasks.add import naming
from healthlib.tasks.add.survey import KEY_DAYS, Survey

SAMPLED_ROWS = 10_000
SAMPLED_COLUMNS = 16
CHECKED_ROWS = 1_000_000  # of the latest, in which a key must hold
MOST_ROWS = 5_000_000  # that one statement goes through
FEWEST_DAYS = 7
YEAR = 366  # so that it holds the hour that a local clock shows twice
MAX_PARTS = 5
TRIALS = 3

PAIRS = 12  # that chance would have made. It makes none once in 160,000 times
RECURRING = 1.5  # rows for each value
APART = 0.8  # of the sample's rows, though a day may have been loaded twice
DENSE = 0.5  # of all combinations have a row
RELOADED, RELOADED_ROWS = 0.25, 5  # a day with so many repeats was loaded twice, and shows no habit

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_KINDS = (*LABELS, Kind.OPAQUE, Kind.DATE)
_COUNTERS = {"line", "item", "seq", "sequence", "position", "version", "hour", "week", "month", "quarter", "year"}


@dataclass(frozen=True, eq=False)
class _Part:
    """A column of the sample."""

    name: str
    ranks: Array
    room: int  # the values that chance could choose from
    may_be_amount: bool = False


def unique_columns(survey: Survey, last_day: date, period: Period) -> list[str]:
    """With the time column first. One that the table does not list is left out, as a key is checked within a day."""
    time = survey.relation.time
    rows = _rows_a_period(survey, period) if time else survey.size(MOST_ROWS) or 0
    if not 0 < rows * (FEWEST_DAYS if time else 1) <= MOST_ROWS:
        return []
    longest = YEAR if period == DAILY else KEY_DAYS
    sampled, checked = (
        DayRange.ending(last_day, min(max(int(wanted / rows), FEWEST_DAYS), longest), period)
        for wanted in (SAMPLED_ROWS, CHECKED_ROWS)
    )
    listed = [column.name for column in survey.relation.columns]
    for names in islice(_unique_in(_sample(survey, sampled, period)), TRIALS):
        by_day = time is not None and time.name in names
        key = [name for name in names if name in listed]
        if key and _holds(survey.faults(key, checked, by_day) or survey.faults(key, sampled, by_day)):
            return sorted(key, key=lambda name: (not time or name != time.name, listed.index(name)))
    return []


def _rows_a_period(survey: Survey, period: Period) -> float:
    if not (days := survey.days):
        return 0
    return sum(survey.rows[day] for day in days) / len(DayRange(days[0], days[-1], period))


def _sample(survey: Survey, days: DayRange, period: Period) -> list[_Part]:
    """The columns whose values recur and are never empty, the better names first."""
    columns, time = _candidates(survey), survey.relation.time
    if not (time or columns) or not (rows := survey.ranks([column.name for column in columns], days, SAMPLED_ROWS)):
        return []
    sample, parts = np.array(rows, float).T, []
    if time:
        (day, moment, clock), sample = sample[:3], sample[3:]
        periods = len(DayRange(EPOCH + DAY * int(day.min()), EPOCH + DAY * int(day.max()), period))
        if clock.max() == 1 or moment.max() >= 2 * clock.max():  # dates, or the same times on each day
            parts.append(_Part(time.name, moment, int(max(moment.max(), clock.max() * periods))))
    for column, ranks in zip(columns, sample, strict=True):
        if not np.isnan(ranks).any() and 1 < (size := len(np.unique(ranks))) <= len(ranks) / RECURRING:
            parts.append(_Part(column.name, ranks, size, column.kind is Kind.INTEGER and not _is_label(column.name)))
    return parts


def _candidates(survey: Survey) -> list[Column]:
    """A person's id may be a part, as only counts are kept of a key. A name or a date of birth is none."""
    policy, time = policy_of(survey.source.table), survey.relation.time
    columns = [
        column
        for column in survey.relation.columns
        if column.kind in _KINDS
        and not (time and column.name == time.name)
        and (keys.is_identifier(column.name) or not policy.hides(column.name, column.kind))
    ]
    columns.sort(
        key=lambda column: (column.kind is Kind.INTEGER and not _is_label(column.name), not _is_id(column.name))
    )
    return columns[:SAMPLED_COLUMNS]


def _is_id(name: str) -> bool:
    return keys.is_identifier(name) or keys.is_code(name)


def _is_label(name: str) -> bool:
    return _is_id(name) or naming.names_things(name) or not _COUNTERS.isdisjoint(words(name)[-1:])


def _unique_in(parts: list[_Part]) -> Iterator[list[str]]:
    """The sets that tell as many rows apart as all columns do, the tightest first."""
    if not parts or (rows := _distinct(parts)) < APART * len(parts[0].ranks):
        return
    sizes = {part: _distinct([part]) for part in parts}
    for key in possible_keys(sizes, rows, MAX_PARTS):
        room = math.prod(part.room for part in key)
        is_by_design = rows * (rows - 1) / 2 / room >= PAIRS
        # Counts of very different sizes never meet either, but they leave most combinations empty.
        is_of_labels = rows >= DENSE * room or not any(part.may_be_amount for part in key)
        if is_by_design and is_of_labels and _distinct(list(key)) == rows:
            yield [part.name for part in key]


def _distinct(parts: list[_Part]) -> int:
    """Each row's ranks are hashed into one number, which is much quicker to sort than the rows."""
    hashes = np.zeros(len(parts[0].ranks), np.uint64)
    for part in parts:
        hashes = hashes * _MIXER + part.ranks.astype(np.uint64)
    return 1 + int(np.count_nonzero(np.diff(np.sort(hashes))))


def _holds(counts: list[tuple[int, int]]) -> bool:
    """A few repeats on a few days are the table's habit, and would come again."""
    bad = [(rows, faults) for rows, faults in counts if faults]
    are_reloaded = all(faults >= max(RELOADED * rows, RELOADED_ROWS) for rows, faults in bad)
    return bool(counts) and are_reloaded and keys.are_rare(len(bad), len(counts))
