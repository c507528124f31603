"""What can be said of rows that are only a part of their day."""

from datetime import date

import numpy as np

from healthlib.checks.harm import CLEAR_SEVERITY
from healthlib.checks.panel import Panel
from healthlib.model.catalogue import Unit, metric_of
from healthlib.model.profiles import DayProfile
from healthlib.model.verdicts import Status, Verdict

COVERED = 0.85  # the hours of a whole day's rows usually hold this share of a day
TRIMMED, COVERED_TRIMMED = 0.15, 0.4  # and still this share, without so many of its earliest and of its latest rows
LATE_ROWS = 0.1  # a day with less than this share of the batch's largest is there for its late rows


def partial_days(batch: list[DayProfile], history: Panel, today: date) -> set[date]:
    """Those that are not over, that lack their first or last hours, or that only a few stray rows belong to."""
    past = [each for each in history.profiles if each and each.row_count]
    usual = np.sum([each.hours for each in past if each.hours] or [(0,)], axis=0)

    def lacks_hours(profile: DayProfile, begin: date, end: date) -> bool:
        if not profile.hours or not usual.any() or not any(profile.hours):
            return False
        so_far = np.cumsum(profile.hours) / sum(profile.hours)

        def covered(trimmed: float) -> float:
            first = np.searchsorted(so_far, trimmed, "right") if profile.day == begin else 0
            last = np.searchsorted(so_far, 1 - trimmed) if profile.day == end else len(usual)
            return float(usual[first : last + 1].sum() / usual.sum())

        return covered(0) < COVERED or covered(TRIMMED) < COVERED_TRIMMED

    largest = max(batch, key=lambda each: each.row_count)
    size = float(largest.row_count)
    if largest.day >= today or lacks_hours(largest, largest.day, largest.day):
        # Beside one hour's rows, a few late ones would look like a day of their own.
        size = max(size, float(np.median([each.row_count for each in past])))
    main = [each.day for each in batch if each.row_count >= LATE_ROWS * size or each is largest]
    # A day that is over ends the batch however few its rows, as it may have lost the rest.
    begin, end = main[0], max([main[-1], *(each.day for each in batch if each.day < today)])
    return {each.day for each in batch if each.day >= today or each.day < begin or lacks_hours(each, begin, end)}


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
