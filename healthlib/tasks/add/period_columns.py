"""Choose among the columns that are named for a period, such as `week_ending`, `quarter` or `year`."""

import shlex
from collections.abc import Callable, Sequence
from statistics import median

from healthlib.checks.tuning.keys import subject
from healthlib.errors import ConfigError
from healthlib.model.days import Period
from healthlib.tasks.add import naming, periods
from healthlib.tasks.add.combinations import unique_columns
from healthlib.tasks.add.survey import Survey, Surveys, usual_gap

TRIALS = 4  # the columns that are tried
LATEST_YEARS = 5
FEW_ROWS = 30  # in which chance could not show a key
UNIQUE = 0.9


def period_of(survey: Survey, column: str) -> Period:
    return Period(
        periods.recognise(survey.days, naming.period_in(column) or naming.period_in(survey.source.table.name))
    )


def find(by: Surveys, is_time: Callable[[str], bool], typed: Sequence[str], likeliest: str | None) -> str | None:
    """That of the shortest period, unless it was only derived from `likeliest`, the time of an event."""
    plain = by(None)
    own = own_periods(plain)
    named = [name for name in (*typed, *naming.untyped(plain.relation)) if naming.names_a_period(name)]
    named.sort(key=lambda name: name not in (*typed, *own))
    found = {name: period_of(by(name), name) for name in named[:TRIALS] if _is_readable(by, is_time, name, typed)}
    # Beside a month of 1 to 12, a year is only a part of the time.
    is_split = any(name not in found for name in own)
    for name, period in sorted(found.items(), key=lambda pair: (pair[1].name == "day", pair[1].days)):
        if period.name == "day":
            return name if name in own and not likeliest else None
        if period.name == "year" and name not in typed and (is_split or name not in own or not _is_mart(by, name)):
            continue
        if not likeliest or likeliest in named:
            return name
        built = by(likeliest).days  # a mart's rows are stamped all at once, or a period at a time
        is_stamp = len(built) <= 2 or (usual_gap(built) >= 0.7 * period.days and len(built) <= len(by(name).days))
        return name if is_stamp else None
    return None


def own_periods(plain: Survey) -> list[str]:
    """Text and numbers that are named as the table's own period, as `fiscal_quarter` is and `birth_year` is not."""
    return [name for name in naming.untyped(plain.relation) if naming.is_own_period(name, plain.source.table)]


def passed_over(by: Surveys, is_time: Callable[[str], bool]) -> list[str]:
    """What to say of such columns in a table that would be watched whole. One that cannot be read is a question."""
    plain = by(None)
    table, own = plain.source.table, own_periods(plain)[:TRIALS]
    readable = [name for name in own if _is_readable(by, is_time, name)]
    unread = [name for name in own if name not in readable]
    if unread and not naming.is_dimension(table) and not (naming.names_things(subject(table)) and _has_key(plain)):
        forms = "dates, or values such as 2026-W02, 2026-02, 2026-Q1 or 2026"
        raise ConfigError(
            f"'{unread[0]}' is named like the table's period, but its values cannot be read as times. Give it "
            f"{forms if table.engine.reads_date_format else 'dates, in a view'}. "
            "Or pass a --time-column, or --whole to measure all rows once a day."
        )
    return [
        f"{name} seems to describe its rows. To judge by it, pass --time-column {shlex.quote(name)}."
        for name in readable[:1]
    ]


def _is_readable(by: Surveys, is_time: Callable[[str], bool], name: str, typed: Sequence[str] = ()) -> bool:
    """A financial year of 2010-11, or a quarter of 202203, is no month."""
    if not is_time(name) or name in typed or naming.period_in(name) not in ("quarter", "year"):
        return is_time(name)
    days = by(name).days
    are_months = max((day.month for day in days), default=0) > 4 and len({day.year for day in days}) < len(days)
    return are_months or period_of(by(name), name).name != "month"


def _is_mart(by: Surveys, year: str) -> bool:
    """Whether a column of years dates a set of rows, and is neither a detail of a car nor a part of a month."""
    survey = by(year)
    days = [day for day in survey.days if day.year < survey.today.year][-LATEST_YEARS:]
    if not days or naming.is_dimension(survey.source.table) or _has_key(by(None)):
        return False
    rows, period = [survey.rows[day] for day in days], Period("year")
    is_filling = any(0 < survey.rows[day] < UNIQUE * median(rows) for day in survey.days if day > days[-1])
    if is_filling or days[-1].year - days[0].year >= len(days):
        return False
    if sum(survey.rows.values()) < FEW_ROWS:
        return len(set(rows[:-1])) <= 1  # the latest may be loaded in part, or be the fault that is to be found
    return year in unique_columns(survey, period.end(days[-1]), period)


def _has_key(plain: Survey) -> bool:
    return any(plain.unique_share(name) >= UNIQUE for name in plain.identifiers[:1])
