"""Damage to the past: each day's part in it, their sum, and the verdicts."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime
from functools import partial

import numpy as np

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.rarity import named
from healthlib.checks.results import ALERT, UNKNOWN, CheckResult, codes
from healthlib.model.days import DayRange, Period, listed, runs
from healthlib.model.findings import Finding
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.tables import Damage
from healthlib.model.verdicts import Status, Verdict

CHECK = "table"
LOST_ROWS, UNDATED_ROWS = "lost_rows", "undated_rows"


def lost_days(had: Mapping[date, int], rows: Mapping[date, int], period: Period) -> list[Damage]:
    """A part for each day that `had` rows which it has lost."""
    return [Damage(None, LOST_ROWS, (DayRange(day, day, period),), had[day], rows.get(day, 0)) for day in sorted(had)]


def finding_of(part: Damage, table: str, definition: str, now: datetime) -> Finding:
    """One day's damage, or that of no particular day, as it is stored."""
    day = part.days[0].first if part.days else part.noticed
    about = table, day, part.column, part.metric, CHECK, Status.ALERT, Reason.text("Rows were lost or rewritten.")
    verdict = Verdict(*about, part.after, expected=part.before, item=part.item, harm=True, since=part.noticed)
    verdict = replace(verdict, segment=dict(part.segment) if part.segment else None)
    good_version = dict(part.good_versions).get(day)
    return Finding.of(verdict, now, spoils_day=bool(part.days), definition=definition, good_version=good_version)


def damage_of(part: Finding, period: Period) -> Damage:
    days = (DayRange(part.day, part.day, period),) if part.spoils_day else ()
    before, after = (math.nan if figure is None else figure for figure in (part.expected, part.value))  # if private
    good_versions = ((part.day, part.good_version),) if part.good_version else ()
    noticed = part.since or part.day
    about = part.column, part.metric, days, before, after, part.item
    return Damage(*about, noticed, (part.key,), good_versions, part.series_key.segment)


def summed(parts: Iterable[Damage], period: Period) -> list[Damage]:
    """One for each series. Where days have lost rows, that the whole table has is no further news."""
    by_series: dict[SeriesKey, list[Damage]] = {}
    for part in parts:
        by_series.setdefault(part.series_key, []).append(part)
    return [_sum([part for part in own if part.days] or own, period) for own in by_series.values()]


def _sum(parts: list[Damage], period: Period) -> Damage:
    """Lost rows add up. Rewritten days are told by the middle one."""
    middle = sorted(parts, key=lambda part: (_size(part), [days.first for days in part.days]))[len(parts) // 2]
    if middle.metric == LOST_ROWS and middle.days:
        middle = replace(middle, before=sum(part.before for part in parts), after=sum(part.after for part in parts))
    return replace(
        middle,
        days=tuple(runs((day for part in parts for days in part.days for day in days), period)),
        is_one_way=len({part.after > part.before for part in parts}) == 1,
        noticed=min(part.noticed for part in parts),
        keys=tuple(sorted(key for part in parts for key in part.keys)),
        good_versions=tuple(sorted(version for part in parts for version in part.good_versions)),
    )


def _size(part: Damage) -> float:
    return abs(part.after / part.before - 1) if part.metric == "sum" and part.before else part.after


def damage_results(inputs: CheckInputs) -> Iterator[CheckResult]:
    """Damage is a finding on every day from the one on which it was noticed."""
    table, days = inputs.table, inputs.days
    for damage in inputs.damage:
        if table.ignores(damage.column, damage.metric):
            continue
        status = codes(
            (np.array([min(damage.noticed, inputs.due) <= day <= inputs.due for day in days]), ALERT),
            default=UNKNOWN,
        )
        after, before = (np.full(len(days), figure, float) for figure in (damage.after, damage.before))
        # It grows with the days or the rows concerned, so that damage which spreads is told again.
        extent = sum(map(len, damage.days)) if damage.column else abs(damage.after - damage.before)
        yield CheckResult(
            table.name,
            CHECK,
            damage.column,
            damage.metric,
            days,
            status,
            after,
            partial(_reason, damage, inputs),
            expected=before,
            severity=np.full(len(days), 1 + extent**0.25),
            item=damage.item,
            segment=damage.segment,
            live=True,
        )


def _reason(damage: Damage, inputs: CheckInputs, verdict: Verdict) -> Reason:
    table = inputs.table
    if damage.metric == UNDATED_ROWS:
        return Reason.of("undated_rows", time_column=table.time_column)
    if damage.metric == LOST_ROWS and not damage.days:
        return Reason.of("shrank")
    days, count = listed(damage.days), sum(map(len, damage.days))
    if damage.metric == LOST_ROWS:
        return Reason.of("lost_rows", days=days, count=count, period=table.period)
    reason = Reason.of("rewritten", days=days, count=count, period=table.period)
    if damage.metric == "sum":
        reason = Reason.of("restated", days=days, count=count, period=table.period, is_one_way=damage.is_one_way)
    return named(inputs.panel, replace(verdict, day=damage.noticed), reason)
