"""Whether a table is fresh: by its age, by a time of day that it is due, or by both."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np

from healthlib.checks.auto.totals import totals
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.results import ALERT, ERROR, OK, PENDING, SKIPPED, UNKNOWN, CheckResult
from healthlib.checks.rules.metrics import column_results
from healthlib.config import Table
from healthlib.model.days import DAY, instant
from healthlib.model.profiles import Reading
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Status, Verdict
from healthlib.profiling.freshness import (
    FRESHNESS,
    HOUR,
    MISSING,
    asks_freshness,
    is_due,
    is_stale,
    newest_of,
    reading_key,
)

CLOSED_WEEKS = 4  # how far back a weekday is looked up, to tell whether it is always empty


def describe_stale(table: Table, reading: Reading) -> str:
    """The sentence for a reading that is too old."""
    reason = _reason(table, reading, stale=True)
    return Verdict(table.name, reading.day, None, FRESHNESS, FRESHNESS, Status.ALERT, reason).message


def _reason(table: Table, reading: Reading, stale: bool) -> Reason:
    """For a reading that did not fail."""
    column = table.freshness_column or table.time_column
    if reading.exact == MISSING:
        if is_due(table, reading.at) and (shard := table.shard_day(reading.day)):
            return Reason.of("missing_shard", shard=str(shard))
        return Reason.of("missing", kind="file" if table.file else "table")
    if reading.exact is None or (newest := newest_of(table, reading.exact)) is None:
        return Reason.of("no_load_time") if table.freshness_by == "query" else Reason.of("no_recent_time", of=column)
    when = (
        f"{datetime.fromisoformat(reading.exact).astimezone(table.zone):%Y-%m-%d %H:%M %Z}"
        if "T" in reading.exact
        else reading.exact
    )
    reason = Reason.of(
        "age",
        read_by=table.freshness_by,
        of=column if table.freshness_by == "column" else table.engine.modified,
        newest=when,
        age_seconds=(reading.at - newest).total_seconds(),
    )
    if table.max_age:
        return reason.adding(max_age_seconds=table.max_age.total_seconds())
    if stale and table.due:
        return reason.adding(due=f"{table.due:%H:%M}", period=table.period)
    return reason


def freshness_results(inputs: CheckInputs) -> Iterator[CheckResult]:
    if inputs.table.freshness_by == "rows":
        yield _arrival_result(inputs)
    elif asks_freshness(inputs.table, inputs.due):
        yield _age_result(inputs)


def _age_result(inputs: CheckInputs) -> CheckResult:
    table, days, key = inputs.table, inputs.days, reading_key(inputs.table)
    by_day = {reading.day: reading for reading in inputs.readings if reading.check == key}
    readings = {days.period.start(day): reading for day, reading in by_day.items()}  # the latest of each
    status = [_status(table, each, each and by_day.get(each.day - DAY)) for each in map(readings.get, days)]
    hours = np.array([readings[day].value if day in readings else None for day in days], dtype=float)

    def explain(verdict: Verdict) -> Reason:
        reading = readings[verdict.day]
        if reading.error:
            return Reason.text(reading.error)
        return _reason(table, reading, status[days.index(verdict.day)] == ALERT)

    high = np.full(len(days), table.max_age / HOUR) if table.max_age else None
    about = table.name, FRESHNESS, None, FRESHNESS, days
    return CheckResult(*about, np.array(status, np.int8), hours, explain, high=high, live=True)


def _status(table: Table, reading: Reading | None, yesterday: Reading | None) -> int:
    if reading is None or reading.error:
        return UNKNOWN if reading is None else ERROR
    if not is_stale(table, reading.exact, reading.at):
        return OK
    if table.due is None or is_due(table, reading.at):
        return ALERT
    # Today's load is not due yet, but midnight is no recovery for a table that missed yesterday's.
    if newest_of(table, reading.exact) is None:
        return ALERT if yesterday and not yesterday.error and yesterday.exact == reading.exact else PENDING
    last_due = instant(reading.day - DAY, table.zone, table.due)
    return ALERT if is_stale(table, reading.exact, max(last_due, yesterday.at if yesterday else last_due)) else PENDING


def _arrival_result(inputs: CheckInputs) -> CheckResult:
    """`due` alone on a profiled table: a day must have rows by then, unless another check judges its volume."""
    table, panel, days = inputs.table, inputs.panel, inputs.days
    rows, born = panel.rows, inputs.born
    watched = _volume_is_judged(inputs)
    status, hours, reasons = np.full(len(days), UNKNOWN, np.int8), np.full(len(days), np.nan), {}
    for index, day in enumerate(days):
        position = panel.position(day)
        if np.isnan(rows[position]) or not born[position]:
            continue
        if len(filled := np.flatnonzero(rows[: position + 1] > 0)):
            end = instant(panel.days.at(int(filled[-1]) + 1), table.zone)
            hours[index] = (table.due_at(day) - end) / HOUR
        weeks = [each for each in range(position - 7, -1, -7)[:CLOSED_WEEKS] if born[each] and rows[each] >= 0]
        if rows[position]:
            status[index], reasons[day] = OK, Reason.of("arrived")
        elif watched[index]:
            status[index], reasons[day] = SKIPPED, Reason.of("left_to_row_count")
        elif weeks and not rows[weeks].any():
            status[index], reasons[day] = SKIPPED, Reason.of("closed_weekday")
        else:
            status[index], reasons[day] = ALERT, Reason.of("overdue", due=f"{table.due:%H:%M}")
    about = table.name, FRESHNESS, None, FRESHNESS, days
    return CheckResult(*about, status, hours, lambda verdict: reasons[verdict.day])


def _volume_is_judged(inputs: CheckInputs) -> Mask:
    table, judged = inputs.table, np.zeros(len(inputs.days), bool)
    if not (inputs.panel.rows[inputs.judged] == 0).any():
        return judged
    results = [
        result for check in table.checks if check.metric == "row_count" for result in column_results(inputs, check)
    ]
    for result in results:
        judged |= (result.status == ALERT) & (not result.warn_only)
    if table.auto and not table.ignores(None, "row_count"):
        for forecast in totals(inputs, SeriesKey("auto", None, "row_count")):
            judged |= np.isin(forecast.results(table.sensitivity_of)[0].status, (ALERT, OK))
    return judged
