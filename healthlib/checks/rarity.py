"""A sentence names no text that few rows hold, whatever its column is called, as any sentence may be sent."""

from dataclasses import replace
from datetime import date

from healthlib.checks.panel import Panel
from healthlib.model.catalogue import metric_of
from healthlib.model.profiles import DayProfile
from healthlib.model.verdicts import Verdict
from healthlib.privacy.figures import COMMON

RARE = "(rare, not shown)"


def is_common(panel: Panel, column: str | None, value: str, day: date) -> bool:
    """Whether enough rows have held a value by that day. One that has just been lost still counts."""

    def rows(profile: DayProfile | None) -> int:
        columns = profile.columns if profile else ()
        return next(((each.values or {}).get(value, 0) for each in columns if each.name == column), 0)

    daily = [max(rows(profile), rows(profile.before)) for profile in panel.profiles if profile and profile.day <= day]
    # A table that is measured whole has the same rows on each day.
    return (max(daily, default=0) if panel.is_whole else sum(daily)) >= COMMON


def named(panel: Panel, verdict: Verdict) -> Verdict:
    """The verdict to make a sentence from: its value and its segment are named only if they are common."""

    def name(column: str | None, value: str) -> str:
        return value if is_common(panel, column, value, verdict.day) else RARE

    if verdict.item is not None and metric_of(verdict.metric).per_value:
        verdict = replace(verdict, item=name(verdict.column, verdict.item))
    if verdict.segment:
        verdict = replace(verdict, segment={by: name(by, value) for by, value in verdict.segment.items()})
    return verdict
