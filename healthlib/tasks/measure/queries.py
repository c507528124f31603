"""Run a custom query, and keep of its result one number or time, and never any text."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import MAXYEAR, MINYEAR, date, datetime, time
from decimal import Decimal

from healthlib.config import Check, Table, match_name
from healthlib.config.queries import bind, vet
from healthlib.config.resolved import RECENT_DAYS
from healthlib.errors import ConfigError, HealthlibError, LimitError, QueryError, SourceDownError, nearest
from healthlib.model.days import DAY, DayRange, instant, local_day
from healthlib.model.profiles import Kind, Reading
from healthlib.profiling.privacy import exposed_column
from healthlib.profiling.readings import MAX_COUNTED_ROWS, counts_rows, query_key, refusal
from healthlib.sources.base import Result, Source
from healthlib.tasks.measure.marks import mark_of
from healthlib.tasks.measure.schedule import BACKTEST_DAYS

NO_ROW = 'The query returned no row, where one value is expected. If that is healthy, use alert_if = "any rows".'
NULL = "The query returned NULL. If that has a meaning, give it a value with COALESCE."


def read_query(
    source: Source, check: Check, stored: Sequence[Reading], asked: DayRange | None, now: datetime
) -> list[Reading]:
    """One reading of the present, or for a query with `:day`, one for each day that is asked for or due."""
    table, key = source.table, query_key(source.table, check)
    known = {reading.day: reading for reading in stored if reading.check == key}
    asked = asked if table.time_column else None
    if table.is_daily(check):
        days = list(asked) if asked else _due_days(source, known, now)
    else:
        days = [min(local_day(now, table.zone), table.until or date.max)]
    readings = read_days(source, check, days, now, () if asked else known.values())
    return readings if asked or len(readings) < len(days) else _without_prehistory(readings, known)


def read_days(
    source: Source, check: Check, days: Sequence[date], now: datetime, earlier: Collection[Reading] = ()
) -> list[Reading]:
    """An `earlier` result stands where the source says that nothing which the query reads has changed."""
    table, readings = source.table, list[Reading]()
    for day in reversed(days):
        blank = Reading(table.name, day, query_key(table, check), now)
        try:
            sql, limit = statement(source, check, day), MAX_COUNTED_ROWS if counts_rows(check) else 2
            checksum, same = mark_of(source, sql, day + table.step - DAY if table.is_daily(check) else None, earlier)
            if same:
                found = replace(blank, value=same.value, exact=same.exact, error=same.error)
            else:
                found = _reading(blank, source.run_untrusted(sql, check.timeout, limit), table, check)
            readings.append(replace(found, checksum=checksum))
        except SourceDownError:
            raise
        except HealthlibError as error:
            if isinstance(error, LimitError) and len(readings) >= RECENT_DAYS:
                break  # later runs catch up
            readings.append(replace(blank, error=str(error)))
            is_the_days_fault = isinstance(error, QueryError) and any(not each.error for each in readings)
            if day <= table.last_due_day(now) and not is_the_days_fault:
                break  # the other days would most likely fail too, each after its timeout
    return readings[::-1]


def statement(source: Source, check: Check, day: date) -> str:
    """A check's query for one day, once it is known to only read, and to return nothing private."""
    literal, table = source.dialect.time_literal, source.table
    literals = {
        "day": literal(Kind.DATE, datetime.combine(day, time.min)),
        "day_start": literal(Kind.INSTANT, instant(day, table.zone)),
        "day_end": literal(Kind.INSTANT, instant(day + table.step, table.zone)),
    }
    vet(check.sql or "", table.dialect)
    if column := exposed_column(table, check):
        raise ConfigError(refusal(column))
    return bind(check.sql or "", table.dialect, literals)


def _due_days(source: Source, known: dict[date, Reading], now: datetime) -> list[date]:
    """The recent days, for late rows, and the missing ones. Where each costs money, only --from goes further back."""
    table = source.table
    last = table.last_whole_day(now) if table.time_column else table.last_due_day(now) - DAY
    recent = DayRange.ending(last, RECENT_DAYS + table.settle_days, table.step)
    first = last - table.step * (BACKTEST_DAYS - 1)
    if source.metered:
        first = max(first, min([recent.first, *known]))
    # A day is read again until it was read once after its late rows could have come.
    settling = table.step * len(recent)
    return [
        day
        for day in DayRange(min(first, recent.first), last, table.step)
        if day in recent or day not in known or local_day(known[day].at, table.zone) < day + settling
    ]


def _without_prehistory(readings: list[Reading], known: dict[date, Reading]) -> list[Reading]:
    """A backfill reaches back to before the data began. The days up to the first value have none, and are no fault."""
    began = min((each.day for each in (*readings, *known.values()) if each.exact is not None), default=date.min)
    return [replace(each, error=None) if each.day < began else each for each in readings]


def _reading(blank: Reading, result: Result, table: Table, check: Check) -> Reading:
    if counts_rows(check):
        return replace(blank, value=len(result.rows), exact=str(len(result.rows)))
    if problem := _shape_problem(result, check):
        return replace(blank, error=problem)
    name = match_name(check.column, result.columns) if check.column else None
    cell = result.rows[0][result.columns.index(name) if name else 0]
    if isinstance(cell, datetime) and cell.tzinfo and MINYEAR < cell.year < MAXYEAR:
        cell = cell.astimezone(table.zone)
    if isinstance(cell, date):
        return replace(blank, exact=str(cell.replace(tzinfo=None) if isinstance(cell, datetime) else cell))
    if not isinstance(cell, int | float | Decimal):
        kind = "text" if isinstance(cell, str) else f"a value of type {type(cell).__name__}"
        return replace(blank, error=NULL if cell is None else f"The query returned {kind}. Cast it to a number.")
    exact = Decimal(repr(cell) if isinstance(cell, float) else cell)
    if not (exact.is_finite() and math.isfinite(float(exact))):
        return replace(blank, error="The query returned NaN or infinity. Look for a division by zero.")
    return replace(blank, value=float(exact), exact=str(exact))


def _shape_problem(result: Result, check: Check) -> str | None:
    if check.column and (name := match_name(check.column, result.columns)) is None:
        # A pivot names its columns after values, so only names that the query spells out are repeated.
        written = [each for each in result.columns if each.lower() in (check.sql or "").lower()]
        hint = nearest(check.column, written) if written else "Name one so, with AS."
        return f"The query's result has no column '{check.column}'. {hint}"
    if check.column and result.columns.count(name) > 1:
        return f"The query's result has several columns called '{check.column}'. Rename the others."
    if not check.column and len(result.columns) != 1:
        return f"The query returns {len(result.columns)} columns. Set column to the one to judge."
    if len(result.rows) > 1:
        return 'The query returned several rows, where one is expected. Aggregate them, or use alert_if = "any rows".'
    return None if result.rows else NO_ROW
