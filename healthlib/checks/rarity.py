"""A sentence names no text that few rows hold, whatever its column is called, as any sentence may be sent."""

from datetime import date
from itertools import accumulate

from healthlib.checks.panel import Panel
from healthlib.model.catalogue import metric_of
from healthlib.model.profiles import DayProfile
from healthlib.model.reasons import Reason
from healthlib.model.verdicts import Verdict
from healthlib.privacy.figures import COMMON


def is_common(panel: Panel, column: str | None, value: str, day: date) -> bool:
    """Whether enough rows have held a value by that day. One that has just been lost still counts."""

    def rows(profile: DayProfile) -> int:
        return next(((each.values or {}).get(value, 0) for each in profile.columns if each.name == column), 0)

    days = [profile for profile in panel.profiles if profile and profile.day <= day]
    custom = (_rows_in_groups(profile, column, value) for profile in reversed(days) if profile.custom)
    if any(rows >= COMMON for rows in (custom if panel.is_whole else accumulate(custom))):
        return True
    if any(rows(version) >= COMMON for profile in days for version in profile.versions):
        return True
    earlier_groups = filter(None, panel.groups[: panel.position(day) + 1])
    if sum(groups.has({column or "": value}) for groups in earlier_groups) >= COMMON:
        return True
    # A row may have been in earlier versions of many days, and is in every day of a table that is measured whole.
    return not panel.is_whole and sum(map(rows, days)) >= COMMON


def _rows_in_groups(profile: DayProfile, column: str | None, value: str) -> int:
    """As far as the groups of a custom metric show them."""
    grouped = ((figure, figure.by.index(column)) for figure in profile.custom.values() if column in figure.by)
    counts = (sum(rows for group, (_, rows) in figure.groups.items() if group[at] == value) for figure, at in grouped)
    return max(counts, default=0)


def named(panel: Panel, verdict: Verdict, reason: Reason) -> Reason:
    """The reason, with whether the verdict's value or segment is common enough for its sentence to name."""
    values: list[tuple[str | None, str]] = list((verdict.segment or {}).items())
    if verdict.item is not None and metric_of(verdict.metric).per_value:
        values.append((verdict.column, verdict.item))
    if not values:
        return reason
    return reason.adding(is_common=all(is_common(panel, column, value, verdict.day) for column, value in values))
