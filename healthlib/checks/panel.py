"""A table's stored days as arrays over a calendar, with NaN for what is unknown."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from healthlib.checks.custom.days import CustomDays
from healthlib.config import Table
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import EXACT, METRICS, OF_KEY, OF_VERSIONS, Metric
from healthlib.model.days import DayRange
from healthlib.model.groups import Groups
from healthlib.model.profiles import MAX_VALUES, NUMBERS, ColumnProfile, DayProfile, Kind
from healthlib.model.verdicts import Label, LabelKind

Mask = NDArray[np.bool_]


class Figures(dict[str, Array]):
    """Stored figures by name. One that was never stored is unknown on every day."""

    def __missing__(self, name: str) -> Array:
        return np.full_like(self["row_count"], np.nan)

    def series(self, metric: str) -> Array:
        return METRICS[metric].series(self)

    def basis(self, metric: Metric) -> Array:
        """How many values the metric rests on, each day."""
        return metric.of(self) if metric.of else self["row_count"]


@dataclass(frozen=True)
class ColumnDays:
    name: str
    days: list[ColumnProfile | None]
    kinds: frozenset[Kind]
    stacked: Figures  # of all columns
    index: int  # this one's place among them

    @cached_property
    def figures(self) -> Figures:
        return _row(self.stacked, self.index)

    @cached_property
    def values(self) -> tuple[list[str], Array]:
        """A category's values, and their rows as (value, day)."""
        stored = [(position, day) for position, day in enumerate(self.days) if day and day.values is not None]
        names = sorted({value for _, day in stored for value in day.values or ()})
        counts = np.full((len(names), len(self.days)), np.nan)
        for position, day in stored:
            found = day.values or {}
            absent = 0.0 if len(found) < MAX_VALUES else np.nan  # a full list may have left it out
            counts[:, position] = [found.get(name, absent) for name in names]
        return names, counts


class Panel:
    def __init__(self, table: Table, profiles: Sequence[DayProfile], days: DayRange) -> None:
        self.table, self.days, self.is_whole = table, days, not table.time_column
        self._custom: dict[str, CustomDays] = {}
        # A day from before an edit, which the source no longer holds, is there to be read but not to be compared.
        definition = table.definition
        by_day = {profile.day: profile for profile in profiles if profile.definition == definition}
        self.profiles = [by_day.get(day) for day in days]
        self.rows = np.array([np.nan if each is None else each.row_count for each in self.profiles], dtype=float)
        whole = ((position, each.metrics) for position, each in enumerate(self.profiles) if each)
        self.figures = _row(_stacked(whole, 1, self.rows), 0)
        scope = table.scope
        other_key = np.array([each is not None and each.scope != scope for each in self.profiles])
        for name in (*OF_KEY, *OF_VERSIONS):
            self.figures[name] = np.where(other_key, np.nan, self.figures[name])
        by_column: dict[str, list[ColumnProfile | None]] = {}
        for position, profile in reversed(list(enumerate(self.profiles))):
            for column in profile.columns if profile else ():
                if column.name not in by_column:
                    by_column[column.name] = [None] * len(days)
                by_column[column.name][position] = column
        self.stacked = _column_figures(list(by_column.values()), self.rows)  # arrays of (column, day)
        self.columns = {
            name: ColumnDays(name, found, frozenset(day.kind for day in found if day), self.stacked, index)
            for index, (name, found) in enumerate(by_column.items())
        }

    @cached_property
    def groups(self) -> list[Groups | None]:
        """Of a mart, on each day."""
        return [profile.details.groups if profile and profile.details else None for profile in self.profiles]

    def custom(self, key: str) -> CustomDays:
        if key not in self._custom:
            self._custom[key] = CustomDays.of(
                [profile.custom.get(key) if profile else None for profile in self.profiles]
            )
        return self._custom[key]

    def position(self, day: date) -> int:
        return self.days.index(day)

    def mask(self, ranges: Iterable[DayRange]) -> Mask:
        found = np.zeros(len(self.days), bool)
        for each in ranges:
            found[max(self.position(each.first), 0) : max(self.position(each.whole_days.last) + 1, 0)] = True
        return found

    def figures_of(self, column: str | None) -> Figures:
        """Those of a column that no day has are unknown on every day."""
        if column is None:
            return self.figures
        return self.columns[column].figures if column in self.columns else Figures(row_count=self.rows)


@dataclass(frozen=True)
class Marks:
    """What labels say of each day of a panel."""

    usable: Mask  # it may be part of a baseline
    restart: NDArray[np.int64]  # the position of the latest new normal up to this day, or -1

    @classmethod
    def of(cls, labels: Sequence[Label], days: DayRange) -> "Marks":
        usable, restart = np.ones(len(days), bool), np.full(len(days), -1)
        for label in sorted(labels, key=lambda label: label.day):
            if label.day in days:
                position = days.index(label.day)
                if label.kind is LabelKind.NEW_NORMAL:
                    restart[position:] = position
                else:
                    usable[position] = False
        return cls(usable, restart)


def _stacked(cells: Iterable[tuple[int, Mapping[str, float]]], count: int, rows: Array) -> Figures:
    """Arrays of (column, day) from the figures of each cell, which is numbered along one column after another."""
    groups: defaultdict[tuple[str, ...], tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))
    for place, metrics in cells:
        places, numbers = groups[tuple(metrics)]
        places.append(place)
        numbers += metrics.values()
    figures = Figures(row_count=np.tile(rows, (count, 1)))
    for names, (places, numbers) in groups.items():  # cells of one kind hold the same names, and convert in one go
        where = np.array(places)
        for name, values in zip(
            names, np.fromiter(numbers, float, len(numbers)).reshape(len(places), -1).T, strict=True
        ):
            figures.setdefault(name, figures[name]).flat[where] = values
    return figures


def _row(stacked: Figures, index: int) -> Figures:
    return Figures({name: values[index] for name, values in stacked.items()})


def _column_figures(columns: list[list[ColumnProfile | None]], rows: Array) -> Figures:
    cells = list(chain.from_iterable(columns))
    figures = _stacked(((place, cell.metrics) for place, cell in enumerate(cells) if cell), len(columns), rows)
    numeric = [place for place, cell in enumerate(cells) if cell and cell.min and cell.kind in NUMBERS]
    for end in EXACT:
        figures.setdefault(end, figures[end]).flat[numeric] = [float(getattr(cells[place], end)) for place in numeric]
    return figures
