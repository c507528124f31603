"""All that is known of a table when it is judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np

from healthlib.checks.bands import LOOKBACK
from healthlib.checks.panel import Marks, Mask, Panel
from healthlib.config import Table
from healthlib.days import DAY, DayRange
from healthlib.model import Label, Reading, TableState

NEW_COLUMN_DAYS = 7  # a column that was empty this long before a baseline began is taken not to have existed


def warm_up(table: Table) -> int:
    """How many earlier days a verdict can depend on."""
    return max([LOOKBACK, *(check.jump.days + NEW_COLUMN_DAYS for check in table.checks if check.jump)])


def with_warm_up(days: DayRange, count: int) -> DayRange:
    return DayRange(days.first - DAY * count, days.last)


@dataclass(frozen=True)
class Evidence:
    table: Table
    days: DayRange  # to be judged
    due: date  # later days are pending
    panel: Panel  # ends with `days`, and begins a warm-up earlier
    labels: Sequence[Label] = ()
    readings: Sequence[Reading] = ()
    state: TableState | None = None
    partners: Mapping[str, Panel] = field(default_factory=dict)  # the tables it is compared with, on the same days

    @property
    def judged(self) -> slice:
        """The part of the panel's arrays that is judged."""
        return slice(self.panel.position(self.days.first), None)

    @cached_property
    def marks(self) -> Marks:
        return Marks.of(self.labels, self.panel.days)

    @cached_property
    def born(self) -> Mask:
        """The days from the table's first row on. Empty days before that are not history."""
        born = np.cumsum(self.panel.rows > 0) > 0
        if self.state and self.state.first_day:
            born |= np.arange(len(born)) >= self.panel.position(self.state.first_day)
        return born
