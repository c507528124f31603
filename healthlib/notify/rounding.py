"""Round the figures that may be one row's, as a finding is sent. The terminal and the pages keep them exact."""

import re
from datetime import date, datetime, time

from healthlib import phrases
from healthlib.checks import wording
from healthlib.checks.rules.queries import SQL
from healthlib.config import Table, fold
from healthlib.model.catalogue import Unit, metric_of
from healthlib.model.days import DAY
from healthlib.model.profiles import NUMBERS, TIMES
from healthlib.model.verdicts import Status, Verdict
from healthlib.privacy.figures import DIGITS
from healthlib.profiling.privacy import returns_values

# Every number counts as a figure unless it is known to be something else, so that a new sentence is safe as it is.
_FIGURE = re.compile(
    r"(?<= was )(?P<time>[+-]?\d{4,}-\d\d-\d\d[^;]*?)(?=;|\.?$)"
    r"|(?P<day>\d{4}-\d\d(?:-\d\d)?|\d[\d,]* (?:past|more)\b)"
    r"|(?P<hour>\d\d):(?P<minute>\d\d)"
    r"|(?P<number>-?(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?(?:[eE][+-]?\d+)?)"
)
_WRITTEN_BY_THE_USER = re.compile("; the (?:check alerts|tolerance is) .*", re.DOTALL)


def sendable(finding: Verdict, table: Table | None) -> str:
    """A finding's sentence as a message may give it. `table` is None once it has left the config."""
    if finding.status is not Status.ALERT or not _may_be_of_one_row(finding, table):
        return finding.message
    sentence = _rounded(finding.message, finding)
    return sentence if sentence == finding.message else sentence + _hidden_by_rounding(finding)


def _may_be_of_one_row(finding: Verdict, table: Table | None) -> bool:
    """A sum or a mean may be too, however many rows it rests on: one of them can outweigh all others."""
    if finding.metric == SQL:
        checks = [check for check in (table.checks if table else ()) if check.sql and check.title == finding.check]
        return not table or not checks or any(returns_values(table, check) for check in checks)
    if table and table.time_column and fold(finding.column or "") == fold(table.time_column):
        return False
    metric = metric_of(finding.metric)
    return metric.unit in (Unit.NUMBER, Unit.DAYS) and bool(metric.kinds & (NUMBERS | TIMES))


def _rounded(sentence: str, finding: Verdict) -> str:
    segment = [phrases.shorten(text, 60) for pair in (finding.segment or {}).items() for text in pair]
    names = filter(None, (finding.check, finding.column, finding.item, *segment))
    kept = [match.span() for name in names for match in re.finditer(re.escape(name), sentence)]
    kept += [match.span() for match in _WRITTEN_BY_THE_USER.finditer(sentence)]

    def rough(figure: re.Match[str]) -> str:
        if figure["day"] or any(start <= figure.start() and figure.end() <= end for start, end in kept):
            return figure[0]
        if figure["time"]:
            return _distance(figure["time"], finding.day)
        if figure["hour"]:
            text = f"{round(int(figure['hour']) + int(figure['minute']) / 60):02}:00"
        else:
            text = phrases.rough(float(figure["number"].replace(",", "")), DIGITS)
            if float(text.replace(",", "")) == float(figure["number"].replace(",", "")):
                return figure[0]
        return f"about {text}" if text != figure[0] and sentence.endswith(" was ", 0, figure.start()) else text

    return _FIGURE.sub(rough, sentence)


def _distance(moment: str, day: date) -> str:
    """A time has no digits to round, and its distance from the finding's day has."""
    try:
        days = (datetime.fromisoformat(moment).replace(tzinfo=None) - datetime.combine(day, time.min)) / DAY
    except ValueError:  # before the year 1 or after 9999
        return f"thousands of years from {day}"
    if 0 <= days < 1:
        return f"on {day}"
    size, unit = (abs(days), "day") if abs(days) < 730 else (abs(days) / 365.25, "year")
    distance = phrases.plural(float(f"{size:.{DIGITS}g}"), unit)
    return f"about {distance} {'before' if days < 0 else 'after'} {day} began"


def _hidden_by_rounding(finding: Verdict) -> str:
    """Says which way it differs, where it now reads the same as what it is held against."""
    value, expected = finding.value, finding.expected
    if value is None:
        return ""

    def reads(figure: float) -> str:
        return _rounded(wording.amount(finding.metric, figure), finding)

    if expected and expected != value and reads(expected) == reads(value):
        gap = phrases.percent(abs(value / expected - 1), 1)
        return f" Before rounding, it was {gap} {'higher' if value > expected else 'lower'}."
    # How far it is from a limit that the reader knows would give the figure away.
    if finding.high is not None and value > finding.high and reads(finding.high) == reads(value):
        return " Before rounding, it was just above that."
    if finding.low is not None and value < finding.low and reads(finding.low) == reads(value):
        return " Before rounding, it was just below that."
    return ""
