"""A table's stored days as arrays over a calendar, with NaN for what is unknown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from healthlib.catalogue import METRICS, Array, Metric
from healthlib.config import Table
from healthlib.days import DayRange
from healthlib.model import NUMBERS, ColumnProfile, DayProfile, Kind, Label, LabelKind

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
    figures: Figures
    kinds: frozenset[Kind]

    @cached_property
    def present(self) -> Mask:
        return np.array([day is not None for day in self.days])

    @cached_property
    def values(self) -> tuple[list[str], Array]:
        """A category's values, and their rows as (value, day)."""
        stored = [(position, day) for position, day in enumerate(self.days) if day and day.values is not None]
        names = sorted({value for _, day in stored for value in day.values or ()})
        counts = np.full((len(names), len(self.days)), np.nan)
        for position, day in stored:
            found = day.values or {}
            # A value is known to be absent only if the day's values were all kept.
            absent = 0.0 if len(found) >= day.metrics.get("cardinality", 0) else np.nan
            counts[:, position] = [found.get(name, absent) for name in names]
        return names, counts


class Panel:
    def __init__(self, table: Table, profiles: Sequence[DayProfile], days: DayRange) -> None:
        self.days = days
        by_day = {profile.day: profile for profile in profiles}
        self.profiles = [by_day.get(day) for day in days]
        self.rows = np.array([np.nan if each is None else each.row_count for each in self.profiles], dtype=float)
        self.figures = _figures([each.metrics if each else None for each in self.profiles], self.rows)
        scope = table.scope
        other_key = np.array([each is not None and each.scope != scope for each in self.profiles])
        for name in ("duplicate_keys", "null_keys"):
            self.figures[name] = np.where(other_key, np.nan, self.figures[name])
        by_column: dict[str, list[ColumnProfile | None]] = {}
        for position, profile in reversed(list(enumerate(self.profiles))):
            for column in profile.columns if profile else ():
                if column.name not in by_column:
                    by_column[column.name] = [None] * len(days)
                by_column[column.name][position] = column
        self.columns = {name: _column(name, found, self.rows) for name, found in by_column.items()}

    def position(self, day: date) -> int:
        return (day - self.days.first).days

    def figures_of(self, column: str | None) -> Figures:
        return self.figures if column is None else self.columns[column].figures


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
                position = (label.day - days.first).days
                if label.kind is LabelKind.NEW_NORMAL:
                    restart[position:] = position
                else:
                    usable[position] = False
        return cls(usable, restart)


def _figures(days: Sequence[Mapping[str, float] | None], rows: Array) -> Figures:
    by_names: dict[tuple[str, ...], list[int]] = {}
    for position, day in enumerate(days):
        if day:
            by_names.setdefault(tuple(day), []).append(position)
    figures = Figures(row_count=rows)
    for names, positions in by_names.items():  # nearly all days hold the same names, and convert in one go
        block = np.array([list((days[position] or {}).values()) for position in positions], dtype=float)
        for name, values in zip(names, block.T, strict=True):
            figures.setdefault(name, np.full(len(days), np.nan))[positions] = values
    return figures


def _column(name: str, days: list[ColumnProfile | None], rows: Array) -> ColumnDays:
    figures = _figures([day.metrics if day else None for day in days], rows)
    kinds = frozenset(day.kind for day in days if day)
    if kinds & NUMBERS:
        ends = [(day.min or "nan", day.max or "nan") if day and day.kind in NUMBERS else ("nan", "nan") for day in days]
        figures["min"], figures["max"] = np.array([(float(low), float(high)) for low, high in ends]).T
    return ColumnDays(name, days, figures, kinds)
