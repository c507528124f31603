"""Verdicts from the readings of custom queries."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

import numpy as np

from healthlib import phrases
from healthlib.checks.custom.series import is_rare_count, units_of
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.forecast import Forecast
from healthlib.checks.ranges.results import results_of
from healthlib.checks.results import ALERT, ERROR, OK, UNKNOWN, CheckResult
from healthlib.config import Check, Table
from healthlib.config.values import Limit
from healthlib.model.catalogue import CUSTOM_TOTAL
from healthlib.model.checks import SQL, SQL_RANGE
from healthlib.model.profiles import Reading
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Status, Verdict
from healthlib.profiling.privacy import exposed_column
from healthlib.profiling.readings import MAX_COUNTED_ROWS, counts_rows, query_key, refusal, with_private


def metric_of_query(check: Check) -> str:
    return SQL if check.alert_if else SQL_RANGE


def judge_query(table: Table, check: Check, reading: Reading | None) -> tuple[int, Reason]:
    """A reading's status and its reason."""
    if reading and reading.error:
        return ERROR, Reason.text(f"{check.title}: {reading.error}")
    if reading is None or reading.exact is None:
        return UNKNOWN, Reason.text("")
    is_time = reading.value is None
    if not (limit := check.alert_if):
        problem = "The query returns a time, and only a number has a learnt range. Add alert_if."
        return (ERROR, Reason.text(f"{check.title}: {problem}")) if is_time else (OK, Reason.of("usual"))
    if is_time != isinstance(limit.bound, datetime):
        found, wanted = ("a time", "a number") if is_time else ("a number", "a time")
        problem = f"The query returns {found}, and alert_if holds {wanted}. Change one of them."
        return ERROR, Reason.text(f"{check.title}: {problem}")
    limit = limit.in_zone(table.zone)
    value = datetime.fromisoformat(reading.exact) if is_time else Decimal(reading.exact)
    status = ALERT if limit.holds(value) else OK
    if counts_rows(check):
        return status, Reason.of("query_rows", is_capped=(reading.value or 0) >= MAX_COUNTED_ROWS)
    shown = _number(value, limit) if isinstance(value, Decimal) else reading.exact
    return status, Reason.of("limit", condition=limit.text, exact=shown)


def _number(value: Decimal, limit: Limit) -> str:
    """Rounded, unless that would put it on the limit or on its other side."""
    is_share = limit.is_share
    scale = 100 if is_share else 1
    shown = phrases.number(float(value * scale))
    rounded = Decimal(shown.replace(",", "")) / scale
    if rounded != value and (rounded == limit.bound or limit.holds(rounded) != limit.holds(value)):
        shown = f"{value.scaleb(2) if is_share else value:,f}"
    return shown + "%" * is_share


def query_results(inputs: CheckInputs, check: Check) -> Iterator[CheckResult]:
    table, days, key = inputs.table, inputs.days, query_key(inputs.table, check)
    readings = {days.period.start(reading.day): reading for reading in inputs.readings if reading.check == key}
    by_table_days = table.is_daily(check) and bool(table.time_column)
    if by_table_days and table.profile and inputs.born.any():  # days before the first row are not history
        readings = {
            day: readings[day]
            for day, born in zip(inputs.panel.days, inputs.born, strict=True)
            if born and day in readings
        }
    # A column may have shown that it is private only after a query read it.
    if (known := with_private(table, inputs.panel.profiles)).private and (column := exposed_column(known, check)):
        readings = {day: replace(x, value=None, exact=None, error=refusal(column)) for day, x in readings.items()}
    judged = {day: judge_query(table, check, readings.get(day)) for day in days}
    if not (limit := check.alert_if):
        yield replace(_by_its_range(inputs, check, readings, judged), live=not by_table_days)
        return
    bound = np.full(len(days), float(limit.bound)) if isinstance(limit.bound, Decimal) else None
    yield CheckResult(
        table.name,
        check.title,
        check.column,
        SQL,
        days,
        np.array([status for status, _ in judged.values()], np.int8),
        np.array([readings[day].value if day in readings else None for day in days], dtype=float),
        lambda verdict: judged[verdict.day][1],
        low=bound if limit.is_floor else None,
        high=bound if limit.is_ceiling else None,
        warn_only=check.warn_only,
        live=not by_table_days,
    )


@np.errstate(all="ignore")
def _by_its_range(
    inputs: CheckInputs, check: Check, readings: Mapping[date, Reading], read: Mapping[date, tuple[int, Reason]]
) -> CheckResult:
    """`read` has each judged day's status as a reading."""
    value = np.array([[readings[day].value if day in readings else None for day in inputs.panel.days]], float)
    ones, units = np.ones_like(value), units_of(value)
    keys, counts = [SeriesKey(check.title, check.column, SQL_RANGE)], is_rare_count(value)
    block = Block(CUSTOM_TOTAL, keys, value, ones, ones[0], noise=counts.astype(float), units=units)
    status = np.array([code for code, _ in read.values()], np.int8)
    judged = Forecast(inputs, block).judged(lambda *_: inputs.table.sensitivity_of(None, check.title))
    [result] = results_of(inputs, block, judged, is_measured=status == OK)

    def explain(verdict: Verdict) -> Reason:
        return read[verdict.day][1] if verdict.status is Status.ERROR else result.explain(verdict)

    status = np.where(status == OK, result.status, status).astype(np.int8)
    return replace(result, status=status, explain=explain, warn_only=check.warn_only, settles_after=0)
