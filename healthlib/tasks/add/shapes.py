"""Work out a table's shape: a daily log, a mart of longer periods, a snapshot, or a dimension."""

import shlex
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import product
from statistics import median
from typing import get_args

from healthlib import phrases
from healthlib.checks.tuning.keys import subject
from healthlib.config import Table
from healthlib.config.settings import Weekday
from healthlib.errors import ConfigError, QueryError, SourceDownError, SourceError
from healthlib.model.days import DAILY, DayRange, Period
from healthlib.model.names import words
from healthlib.tasks.add import naming, period_columns, periods
from healthlib.tasks.add.survey import UNIQUE, Surveys

SMALL = 1_000_000  # rows of a dimension, at most
HUGE = 10_000_000  # with more rows, only --whole has a table measured whole
BUSY = 100  # with this many new rows a day, each day can be judged by itself
YEAR = 365
TRIALS = 3  # the columns that are tried for each part


@dataclass(frozen=True)
class Shape:
    time_column: str | None
    reasons: list[str]
    period: Period = DAILY
    roster: bool = False  # each day lists everything once
    period_start: date | None = None

    @property
    def keys(self) -> dict[str, str | date | None]:
        """For the config. None stands for a default."""
        return {
            "time_column": self.time_column,
            "period": None if self.period == DAILY else self.period.setting,
            "week_start": get_args(Weekday)[self.period.weekday]
            if self.period.weekday and not self.period_start
            else None,
            "period_start": self.period_start,
        }


def work_out(by: Surveys, column: str | None, period: str | None, may_be_whole: bool) -> Shape:
    """`column` and `period` are what the user chose."""
    if column:
        return _dated(by, column, period, [])
    plain = by(None)
    relation, table = plain.relation, plain.source.table
    if relation.partition:
        return _dated(by, relation.partition, period, [f"Time column: {relation.partition}."])
    if may_be_whole and plain.versions:
        return Shape(None, ["It is watched whole, as a slowly changing dimension."], roster=True)
    ranks = {name: naming.time_rank(name, table) for name in naming.typed_times(relation)}
    written = [name for name in naming.named_like_times(relation, table) if name not in ranks]
    if min(ranks.values(), default=naming.OTHER) == naming.OTHER or _is_snapshot(written[:1], table):
        readable = next((name for name in written[:TRIALS] if _is_time(by, name)), None)
        ranks |= {readable: naming.time_rank(readable, table)} if readable else {}
    best = [name for name, rank in ranks.items() if rank == min(ranks.values())]
    likeliest = best[0] if best and ranks[best[0]] < naming.OTHER else None
    if not _is_snapshot(best, table):
        others = sorted({*ranks, *written}, key=lambda name: (naming.time_rank(name, table), name))
        for name, created in product(others[: TRIALS + 1], best[:TRIALS]):
            if name != created and _holds_copies(by, name, created):
                return _dated(by, name, period, [f"Time column: {name}, and not {created}."], copied=True)
        if may_be_whole and (ranks or written) and (whole := _dimension(by, likeliest, best or written)):
            return whole
        if mart := period_columns.find(by, partial(_is_time, by), list(ranks), likeliest):
            return _dated(by, mart, period, [f"Time column: {mart}."])
    if likeliest and len(best) == 1:
        return _dated(by, likeliest, period, [f"Time column: {likeliest}."])
    _refuse_to_guess(by, best, likeliest, written)
    said = "Time column: none was found, so all rows are measured once a day, from today on."
    return Shape(None, [said, *period_columns.passed_over(by, partial(_is_time, by))], roster=True)


def _is_snapshot(columns: list[str], table: Table) -> bool:
    return any(naming.time_rank(name, table) == naming.SNAPSHOT for name in columns)


def _holds_copies(by: Surveys, column: str, created: str) -> bool:
    return _is_time(by, column) and by(column).is_copied(created) and all(map(by(column).recurs, by(None).identifiers))


def _refuse_to_guess(by: Surveys, best: list[str], likeliest: str | None, written: list[str]) -> None:
    plain, whole = by(None), "--whole to measure all rows once a day."
    if likeliest:
        raise ConfigError(
            f"Several columns could say which day a row belongs to: {', '.join(best)}. "
            f"Pass --time-column with one of them, or {whole}"
        )
    if best:
        raise ConfigError(
            f"No column plainly says when a row arrived. Pass --time-column with one of: {', '.join(best)}. "
            f"Or pass {whole}"
        )
    if written:
        with suppress(QueryError):  # any other error names the cause better
            by(written[0])
        remedy = "--date-format" if plain.source.table.engine.reads_date_format else "a view that converts it"
        raise ConfigError(
            f"'{written[0]}' is named like a time, but its values cannot be read as dates. Pass {remedy}, "
            f"or another --time-column, or {whole}"
        )
    if (plain.size(HUGE) or 0) > HUGE:
        raise ConfigError(f"It has over {HUGE:,} rows, and no time column was found. Pass --time-column, or {whole}")


def _is_time(by: Surveys, name: str) -> bool:
    """Whether the source can read a column as times."""
    try:
        return bool(by(name).relation.time)
    except SourceDownError:
        raise
    except SourceError:
        return False


def _dated(by: Surveys, column: str, chosen: str | None, reasons: list[str], copied: bool = False) -> Shape:
    survey = by(column)
    table, period = survey.source.table, Period.parse(chosen) if chosen else period_columns.period_of(survey, column)
    if periods.fits(survey.days, period):
        is_last_day = copied or naming.is_last_day(column, table)
        period = periods.anchored(period, survey.days, survey.today, is_last_day, survey.is_partial)
    if period != DAILY:
        why = "" if chosen else f" Its rows have one date a {period.name}; --period day would judge each day."
        reasons = [*reasons, f"Period: {periods.described(period, survey.today)}, judged once it is over.{why}"]
    copied = copied or _is_snapshot([column], table)
    if not copied and not naming.holds_events(table) and any(map(survey.recurs, survey.identifiers)):
        copied = bool(survey.identifier(survey.days[-1], period, roster=True))
    if copied:
        reasons = [
            *reasons,
            f"It is a snapshot: each {period.name} lists everything, and is compared with earlier ones.",
        ]
    return Shape(column, reasons, period, copied, periods.start_to_write(period, survey.today))


def _dimension(by: Surveys, created: str | None, times: list[str]) -> Shape | None:
    """A small table of things. Its new rows are too few to judge, and a fault strikes the old ones just as much."""
    plain = by(None)
    table, key = plain.source.table, next(iter(plain.identifiers), None)
    is_named = naming.is_dimension(table) or naming.names_things(subject(table))
    is_described = naming.describes_things(plain.relation)
    if naming.holds_events(table) or not (is_named or is_described or (key and naming.names_things(key))):
        return None
    if not (size := plain.size(SMALL)) or size > SMALL:
        return None
    key = plain.code or key
    is_unique = bool(plain.code) or (key is not None and min(map(plain.unique_share, plain.identifiers)) >= UNIQUE)
    if not (is_named or is_unique):
        return None
    dated = by(created) if created and _is_time(by, created) else None
    age = (dated.days[-1] - first).days if dated and dated.days and (first := dated.earliest()) else 0
    recent = DayRange.ending(dated.days[-1], min(28, age + 1)) if dated and dated.days else None
    is_slow = not (dated and recent) or not age or median(dated.rows.get(day, 0) for day in recent) < BUSY
    is_periodic = dated is not None and periods.recognise(dated.days, None) != "day"
    if naming.is_dimension(table):
        is_one, why = is_unique or not (dated and key and dated.recurs(key)), "it is named as one"
    elif is_named:
        is_one = (is_unique or (not key and is_described and not is_periodic)) and (is_slow or age >= YEAR)
        why = f"it lists things{f', one row for each {key}' if key else ''}"
    else:
        is_list = "added" in words(created or "") or (not is_periodic and (age >= YEAR or not dated))
        is_one = is_described and is_slow and is_list
        why = f"it has one row for each {key}, with details and no amounts, and gains few rows a day"
    if not is_one:
        return None
    otherwise = f"To judge each day's new rows instead, pass --time-column {shlex.quote(times[0])}."
    said = f"It is watched whole, as a dimension of {phrases.plural(size, 'row')}: {why}."
    return Shape(
        None, [f"{said} All rows are measured once a day, and compared from tomorrow on.", otherwise], roster=True
    )
