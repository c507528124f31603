"""What can be said of rows that are only a part of their day."""

from datetime import date

import numpy as np

from healthlib.checks.harm import CLEAR_SEVERITY
from healthlib.checks.panel import Panel
from healthlib.model.catalogue import Unit, metric_of
from healthlib.model.profiles import DayProfile
from healthlib.model.verdicts import Status, Verdict

COVERED = 0.85  # the hours of a whole day's rows usually hold this share of a day
LATE_ROWS = 0.1  # a day with less than this share of the batch's largest is there for its late rows


def partial_days(batch: list[DayProfile], history: Panel, today: date) -> set[date]:
    """Those that are not over, that lack their first or last hours, or that only a few late rows belong to."""
    usual = np.sum([each.hours for each in history.profiles if each and each.hours] or [(0,)], axis=0)
    largest = max(each.row_count for each in batch)
    begin = min(each.day for each in batch if each.row_count >= LATE_ROWS * largest)

    def lacks_hours(profile: DayProfile) -> bool:
        if not profile.hours or not usual.any() or not any(profile.hours):
            return False
        filled = np.flatnonzero(profile.hours)
        first = filled[0] if profile.day == begin else 0
        last = filled[-1] if profile is batch[-1] else len(usual)
        return bool(usual[first : last + 1].sum() < COVERED * usual.sum())

    return {each.day for each in batch if each.day >= today or each.day < begin or lacks_hours(each)}


def holds_of_a_part(finding: Verdict) -> bool:
    """Whether the rest of the day could not put it right. Hours differ in their mix, so it has to be clear."""
    metric = metric_of(finding.metric)
    if finding.status is Status.ERROR or finding.check in ("schema", "key"):
        return True
    if finding.check == "compare" or finding.metric == "selectivity":
        return False
    if metric.unit is Unit.COUNT or finding.metric == "sum":  # it can only grow
        return finding.high is not None and finding.value is not None and finding.value >= finding.high
    if finding.check != "auto":
        is_floor = finding.low is not None and finding.value is not None and finding.value <= finding.low
        return not (finding.metric == "max" and is_floor) and not (finding.metric == "min" and not is_floor)
    is_of_mix = metric.per_value or finding.metric in ("segment_rate", "value_mix") or finding.segment
    is_of_time = metric.unit is Unit.DAYS or (metric.within and finding.column is None)
    return not (is_of_mix or is_of_time) and finding.severity >= (1 if finding.harm else CLEAR_SEVERITY)
