"""Choose among the columns that are named for a period, such as `week_ending`, `quarter` or `year`."""

from collections.abc import Callable, Sequence
from statistics import median

from healthlib.checks.tuning.keys import subject
from healthlib.errors import ConfigError
from healthlib.model.days import Period
from healthlib.tasks.add import naming, periods
from healthlib.tasks.add.survey import Survey, Surveys, usual_gap

TRIALS = 4  # the columns that are tried
STEADY_YEARS, STEADY = 5, 2  # a mart's latest years have the same rows within this factor, and a list of films does not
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
    found = {name: period_of(by(name), name) for name in named[:TRIALS] if is_time(name)}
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


def passed_over(plain: Survey, is_time: Callable[[str], bool]) -> list[str]:
    """What to say of such columns in a table that would be watched whole. One that cannot be read is a question."""
    table, own = plain.source.table, own_periods(plain)[:TRIALS]
    readable = [name for name in own if is_time(name)]
    unread = [name for name in own if name not in readable]
    if unread and not naming.is_dimension(table) and not (naming.names_things(subject(table)) and _has_key(plain)):
        forms = "dates, or values such as 2026-W02, 2026-02, 2026-Q1 or 2026"
        instead = f"--time-column {readable[0]}" if readable else "another --time-column"
        raise ConfigError(
            f"'{unread[0]}' is named like the table's period, but its values cannot be read as times. Give it "
            f"{forms if table.engine.reads_date_format else 'dates, in a view'}. "
            f"Or pass {instead}, or --whole to measure all rows once a day."
        )
    return [f"{name} seems to describe its rows. To judge by it, pass --time-column {name}." for name in readable[:1]]


def _is_mart(by: Surveys, year: str) -> bool:
    """Whether a column of years dates a set of rows, and is no detail of a car or a film."""
    survey = by(year)
    rows = [survey.rows[day] for day in survey.days if day.year < survey.today.year][-STEADY_YEARS:]
    if not rows or naming.is_dimension(survey.source.table) or _has_key(by(None)):
        return False
    usual = median(rows)
    # The latest may be loaded in part, or be the fault that is to be found.
    return all(usual / STEADY <= count <= usual * STEADY for count in rows[:-1])


def _has_key(plain: Survey) -> bool:
    return any(plain.unique_share(name) >= UNIQUE for name in plain.identifiers[:1])
