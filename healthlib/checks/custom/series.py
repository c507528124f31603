"""A custom metric's series as checks see them."""

import numpy as np

from healthlib.checks.custom.days import CustomDays
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.ranges.windows import before, count_before, middle
from healthlib.config.windows import WINDOW
from healthlib.model.arithmetic import Array
from healthlib.model.verdicts import Verdict

USUAL_DAYS = 28  # a usual group has had rows on most of these
ESTABLISHED_DAYS = 7


def values_of(inputs: CheckInputs, days: CustomDays) -> Array:
    """A usual group with no rows has a total of 0."""
    if not days.latest.aggregate.is_total:
        return days.value
    return np.where(is_missing(inputs, days), 0, days.value)


def is_missing(inputs: CheckInputs, days: CustomDays) -> Mask:
    """Where a usual group has no rows. One that goes while the table is watched stays usual, until that is accepted."""
    has_rows, is_absent, restart = days.rows > 0, days.rows == 0, inputs.marks.restart
    missing: Mask = np.zeros_like(is_absent)
    if not is_absent[1:].any():
        return missing
    is_filled = ~np.isnan(days.rows[0]) & (inputs.panel.rows > 0)
    is_held = np.zeros(len(has_rows), bool)
    for day in np.flatnonzero(~np.isnan(days.rows[0])).tolist():
        earlier = slice(max(day - USUAL_DAYS, int(restart[day]), 0), day)
        seen = np.count_nonzero(has_rows[:, earlier], axis=1)
        is_usual = 2 * seen > np.count_nonzero(is_filled[earlier])
        is_held &= is_absent[:, day] & inputs.watched[day] & (restart[day] != day)
        missing[:, day] = is_absent[:, day] & (is_usual | is_held)
        is_held |= missing[:, day] & (seen >= ESTABLISHED_DAYS)
    return missing


def has_left(inputs: CheckInputs, finding: Verdict, day: int) -> bool:
    """Whether a finding's group has nothing to judge, as it has been repaired away or has long had no rows."""
    segment = finding.series_key.segment
    if not (segment and (metric := inputs.table.custom_metric(finding.metric))):
        return False
    days = inputs.panel.custom(metric.key)
    if np.isnan(days.rows[0, day]) or not inputs.panel.rows[day]:
        return False
    if (at := days.places.get(segment)) is None:
        return True
    since = max(inputs.panel.position(max(finding.day, inputs.panel.days.first)), day - USUAL_DAYS)
    return bool((days.rows[at, since : day + 1] == 0).all() and np.isnan(values_of(inputs, days)[at, day]))


def is_sample(rows: Array) -> Mask:
    """Whether a series' rows come by chance, as a log's do. Where there are as many each day, every one counts."""
    is_known = ~np.isnan(rows)
    is_same = np.zeros_like(is_known)
    is_same[:, 1:] = (rows[:, 1:] == rows[:, :-1]) & (rows[:, 1:] > 0)
    return count_before(is_same, USUAL_DAYS) < 0.7 * (count_before(is_known, USUAL_DAYS) - 1)


def units_of(value: Array) -> Array:
    """A figure is seen on a logarithm down to a quarter of its usual size, or to 1 while it has only been 0."""
    sizes = np.where(value == 0, np.nan, np.abs(value))
    return np.where(np.logical_or.accumulate(~np.isnan(sizes), axis=-1), sizes / 4, 1.0)


def is_rare_count(value: Array) -> Mask:
    """Whether a series is usually 0, and has had only whole numbers. A few of what it counts come by chance."""
    found: Mask = np.logical_and.accumulate(~(value % 1 > 0), axis=-1) & (middle(before(value, WINDOW)) == 0)
    return found
