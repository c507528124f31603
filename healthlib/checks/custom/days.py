"""The stored days of a custom metric or a row rule, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from healthlib.model.arithmetic import Array
from healthlib.model.custom import MAX_GROUPS, TOO_MANY_GROUPS, CustomFigure, Group
from healthlib.model.series import Segment

RECENT_GROUPS = 14  # days whose groups count towards the limit together


@dataclass(frozen=True)
class CustomDays:
    """A custom metric or a row rule. Arrays are of (series, day): first that of all rows, and then each group's."""

    latest: CustomFigure  # that has no error, or a blank one
    segments: list[Segment | None]
    value: Array  # NaN where a group has no rows
    rows: Array  # NaN on a day that lacks the figure
    errors: dict[int, str]  # by the day's position

    @classmethod
    def of(cls, figures: Sequence[CustomFigure | None]) -> "CustomDays":
        errors = {at: figure.error for at, figure in enumerate(figures) if figure and figure.error}
        days = {at: figure for at, figure in enumerate(figures) if figure and at not in errors}
        last_seen: dict[Group, int] = {}
        for at, figure in list(days.items()):  # groups that never come again, as ids do, would be series without end
            recent = {group for group, seen in last_seen.items() if at - seen < RECENT_GROUPS}
            if len(recent.union(figure.groups)) > MAX_GROUPS:
                errors[at] = TOO_MANY_GROUPS
                del days[at]
            else:
                last_seen |= dict.fromkeys(figure.groups, at)
        places = {group: at for at, group in enumerate(sorted(last_seen), 1)}
        value, rows = np.full((2, 1 + len(places), len(figures)), np.nan)
        for at, figure in days.items():
            series, rows[:, at] = [0, *map(places.__getitem__, figure.groups)], 0
            value[series, at], rows[series, at] = np.array(
                [(figure.value, figure.rows), *figure.groups.values()], float
            ).T
        latest = days[max(days)] if days else CustomFigure()
        return cls(
            latest, [None, *(tuple(zip(latest.by, group, strict=True)) for group in places)], value, rows, errors
        )

    @cached_property
    def places(self) -> dict[Segment | None, int]:
        return {segment: at for at, segment in enumerate(self.segments)}

    def aligned(self, segments: Sequence[Segment | None], absent: float = np.nan) -> Array:
        """The values of these series, with `absent` where a group has no rows."""
        padded = np.vstack([self.value, np.full_like(self.value[0], np.nan)])
        rows = np.vstack([self.rows, 0 * self.rows[0]])
        places = [self.places.get(segment, -1) for segment in segments]
        return np.where(np.isnan(padded) & (rows == 0), absent, padded)[places]
