"""Days with no rows: ordinary on closed days and holidays, and otherwise a finding however long they last."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from healthlib.checks.arrival.ended import ends
from healthlib.checks.arrival.late import lateness
from healthlib.checks.auto.series import mart_days
from healthlib.checks.harm import exclusions, follows, known_exclusions
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.ranges.calendar import holidays_in
from healthlib.checks.ranges.windows import before, count_before, middle
from healthlib.checks.results import ALERT, LEARNING, OK, SKIPPED, UNKNOWN, CheckResult, codes
from healthlib.config.windows import LEARNING_PERIODS, LOOKBACK, WEEKS, WINDOW
from healthlib.model.arithmetic import Array
from healthlib.model.reasons import Reason
from healthlib.model.series import AUTO, SeriesKey
from healthlib.model.verdicts import Status, Verdict

EMPTY_SEVERITY = 100.0
PATCHY_GAPS = 8  # with this many separate gaps in the window, a table simply has no rows on some days
LONGEST_WAIT = 35  # days with no rows that no habit explains
THIN_ROWS = 7  # of fewer than this a day, none may come by chance

_ROWS = SeriesKey(AUTO, None, "row_count")


class _Habits(NamedTuple):
    """What the weeks before each judged day say of empty days."""

    closed: Mask  # its weekday usually has no rows
    patchy: Mask  # any day may have none
    weekday_seen: Mask
    mostly_empty: Mask
    loaded_once: Mask  # its first and only rows came within the last five weeks
    varies: Mask  # its open days differ in their rows, and one within the last week had some
    typical: Array  # rows on a day that has some


def judge_empty_days(inputs: CheckInputs, rows: CheckResult, out_of_range: Mask) -> CheckResult:
    """Complete the row count's result, whose range rests on the days that had rows."""
    rows = replace(rows, value=inputs.panel.rows[inputs.judged])
    assert rows.low is not None and rows.high is not None and rows.expected is not None and rows.severity is not None
    assert (
        rows.excluded is not None and rows.harm is not None and rows.notices is not None and rows.alert_low is not None
    )
    judged, table = inputs.judged, inputs.table
    needed = LEARNING_PERIODS[table.period]
    holiday, born = holidays_in(inputs)[judged], inputs.born[judged]
    age = count_before(inputs.born & ~np.isnan(inputs.panel.rows), WINDOW)[judged]
    stops = ends(inputs)
    # A stop of under a week may be a new weekend. A longer one says nothing of the weekdays once rows are back.
    paused = inputs.panel.mask(end.days for end in stops if len(end.days) >= 7 or table.period != "day")
    habits = _habits(inputs, age, known_exclusions(inputs, [rows.series_key])[0] | paused)
    closed, typical = habits.closed, np.where(np.isnan(rows.expected), habits.typical, rows.expected)
    is_thin = (rows.low < 1) & (typical < 3 * THIN_ROWS) & habits.varies  # its range reaches down to nothing
    may_be_empty = closed | habits.patchy | (holiday & ~_loads_on_holidays(inputs)) | is_thin
    is_empty = rows.value == 0
    # An empty day is a finding after one week, where its weekday has been seen with rows.
    young = (age < 7) | ((~habits.weekday_seen | habits.mostly_empty) & (age < needed)) | habits.loaded_once
    unsure = ~born | (young & (not table.is_judged_early))
    unranged = np.where(is_empty, unsure, np.isnan(rows.expected))
    was_empty = np.array([bool(each and not each.versions[0].row_count) for each in inputs.panel.profiles[judged]])
    may_have_few = closed | (may_be_empty & was_empty & (typical < 3 * THIN_ROWS))  # a few are no worse than none
    off = out_of_range & ~is_empty & ~holiday & ~(may_have_few & (rows.value < rows.low))
    status = codes(
        (np.isnan(rows.value), UNKNOWN),
        (inputs.panel.mask(end.days for end in stops)[judged], SKIPPED),
        (is_empty & ~may_be_empty & ~unsure, ALERT),
        (off & ((age >= needed) | table.is_judged_early), ALERT),
        (~born | (age < needed) | unranged, LEARNING),
    )
    missing = is_empty & (status == ALERT)
    left_out = exclusions(
        inputs, [rows.series_key], is_empty[None], missing[None], (missing & (typical > 3 * THIN_ROWS))[None]
    )[0, judged]
    low = np.where(may_be_empty & (is_empty | closed | holiday), 0, np.maximum(np.ceil(rows.low - 1e-6), 1))
    expected = np.where(closed, 0, np.where(status == LEARNING, np.nan, typical))

    def explain(verdict: Verdict) -> Reason:
        offset = inputs.days.index(verdict.day)
        if end := next((end for end in stops if verdict.day in end.days), None):
            return Reason.text(end.sentence)
        if verdict.status is Status.LEARNING and age[offset] < needed:
            return Reason.of("learning", have=int(age[offset]), need=needed, period=table.period)
        if verdict.status is Status.LEARNING:
            return Reason.of("learning_loads") if is_empty[offset] else rows.explain(verdict)
        if holiday[offset] and verdict.status is not Status.ALERT:
            return Reason.of("holiday")
        if verdict.value == 0 and may_be_empty[offset]:
            return Reason.of("often_empty", on_weekday=bool(closed[offset]), period=table.period)
        if verdict.value == 0 and verdict.status is Status.ALERT and (late := lateness(inputs, verdict.day)):
            return late
        profile = inputs.panel.profiles[judged][offset]
        earlier = (
            [each.row_count for each in profile.versions if each.row_count != profile.row_count] if profile else []
        )
        if earlier and verdict.status is Status.ALERT:
            return rows.explain(verdict).adding(rows_before=earlier[-1])
        return rows.explain(verdict)

    return replace(
        rows,
        status=status,
        explain=explain,
        low=np.where(status == LEARNING, np.nan, low),
        high=np.where(holiday, np.fmax(rows.high, rows.value), np.floor(rows.high + 1e-6)),
        expected=expected,
        severity=np.where(is_empty, EMPTY_SEVERITY * (status == ALERT), rows.severity),
        harm=np.where(is_empty, True, rows.harm),
        excluded=np.where(is_empty, left_out, rows.excluded),
        notices=rows.notices & ~holiday & ~closed & (status == OK),
        alert_low=np.minimum(low, np.fmax(rows.alert_low, 1)),
    )


def _loads_on_holidays(inputs: CheckInputs) -> Mask:
    """A mart that had its rows on the last holiday has them on the next, however small its figures are."""
    is_holiday = holidays_in(inputs) & (inputs.panel.rows >= 0)
    if not is_holiday.any():
        return is_holiday[inputs.judged]
    return follows(is_holiday & (inputs.panel.rows > 0) & mart_days(inputs.panel), is_holiday)[inputs.judged]


def _habits(inputs: CheckInputs, age: Array, excluded: Mask) -> _Habits:
    judged, rows = inputs.judged, inputs.panel.rows
    usable = inputs.born & inputs.marks.usable & ~holidays_in(inputs) & ~(excluded & (rows == 0))
    counts = np.where(usable, rows, np.nan)
    past = before(counts, WINDOW, judged)
    # An outage that is still going on must not teach that empty days are usual.
    over = np.flip(np.cumsum(np.flip(past > 0, -1), -1), -1) > 0
    weeks = np.where(over, past, np.nan).reshape(-1, WEEKS, 7)
    empty, known = (weeks == 0).sum(axis=1), (~np.isnan(weeks)).sum(axis=1)
    closed_on = (empty > 0) & (empty >= known / 2)
    gaps = (past == 0) & over & ~np.tile(closed_on, WEEKS)
    often = (gaps[:, 1:] & ~gaps[:, :-1]).sum(axis=-1) >= np.maximum(3, PATCHY_GAPS * age / WINDOW)
    typical = middle(np.where(past > 0, past, np.nan))
    varies = ((past > 0) & (np.abs(past - typical[:, None]) > 0)).sum(axis=-1) > 1  # one odd day is no habit
    by_chance = (typical < THIN_ROWS) & varies
    # After a new normal, the weekdays that have been empty since are closed.
    positions = np.arange(-WINDOW, 0) + np.arange(judged.start, len(counts))[:, None]
    restart = inputs.marks.restart[judged, None]
    since = np.where((restart >= 0) & (positions >= restart), past, np.nan)
    declared = middle(since[:, ::7]) == 0
    waited = (~over).sum(axis=-1) + 1  # days since the last rows
    pause = _usual_pause(counts, judged)
    rare, in_time = pause > 7, waited < np.where(pause > 27, 32, pause)
    # A weekday that was twice labelled as rightly empty is closed, while the others go on.
    goes_on = over[:, -7] & (past[:, -13:-7] > 0).any(axis=-1)
    labelled = before(np.where(inputs.accepted(_ROWS) & (rows == 0), 1.0, 0), WINDOW, judged)[:, ::7]
    is_still_empty = np.logical_and.accumulate(before(rows, WINDOW, judged)[:, -7::-7] == 0, axis=-1)[:, ::-1]
    declared |= (np.where(is_still_empty, labelled, 0).sum(axis=-1) > 1) & goes_on
    closed = np.where(rare, False, closed_on[:, 0] & (waited <= LONGEST_WAIT)) | declared
    # Rows that come by chance may miss a weekday on which they are few, or that has often had none.
    own = np.where(over, past, np.nan)[:, ::7]
    thin = (np.nansum(own, axis=-1) < THIN_ROWS * known[:, 0]) & (
        np.fmax.reduce(own, axis=-1) > np.fmin.reduce(own, axis=-1)
    )
    by_chance |= thin | ((empty[:, 0] >= 2) & (typical < 3 * THIN_ROWS))
    patchy = np.where(rare, in_time, (often | (by_chance & over[:, -7])) & (waited <= LONGEST_WAIT))
    once = ((past > 0).sum(axis=-1) == 1) & (age <= LONGEST_WAIT) & (age == waited)
    mostly_empty = (past == 0).sum(axis=-1) > (past > 0).sum(axis=-1)
    return _Habits(closed, patchy, known[:, 0] > 0, mostly_empty, once, varies & over[:, -7], typical)


def _usual_pause(counts: Array, judged: slice) -> Array:
    """The days from one load to the next: the longest such pause, if the typical one is over a week, and else 0."""
    loads, pauses = np.flatnonzero(counts > 0), np.zeros(len(counts) - judged.start)
    if len(loads) > 1 and np.diff(loads).max() > 7:
        for offset, today in enumerate(range(judged.start, len(counts))):
            between = np.diff(loads[(loads < today) & (loads >= today - LOOKBACK)])
            if len(between) and np.median(between) > 7:
                pauses[offset] = between.max()
    return pauses
