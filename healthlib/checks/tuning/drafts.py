"""Draft checks from a table's stored days, each with what it would have done on them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from enum import StrEnum
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np

from healthlib import phrases
from healthlib.checks.auto.totals import totals
from healthlib.checks.evaluation import settled
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import ColumnDays, Mask
from healthlib.checks.results import ALERT, OK
from healthlib.checks.tuning import keys
from healthlib.checks.tuning.levels import Level, present_level
from healthlib.checks.tuning.power import power_of
from healthlib.checks.tuning.settings import Setting
from healthlib.checks.tuning.trials import fired_on, ordinary_days, replayer
from healthlib.config import EVERY, Check, Table, fold
from healthlib.config.values import parse_limit
from healthlib.model.catalogue import Unit
from healthlib.model.days import DAY, instant
from healthlib.model.profiles import TIMES, ColumnProfile, Kind
from healthlib.model.records import Rename
from healthlib.model.series import SeriesKey
from healthlib.profiling.freshness import HOUR

# A draft leaves room beyond the worst ordinary day, as the days to come will hold a worse one.
ROW_FLOOR = 0.8
NULL_FACTOR, NULL_MARGIN = 1.5, 0.02
LOAD_SLACK = timedelta(hours=12)
MOSTLY_EMPTY = 0.8
DAILY_ROWS = 10  # with fewer new rows a day, a day without any says nothing of the load


class State(StrEnum):
    SUGGESTED = "suggested"
    COVERED = "covered"  # the config has such a check
    SKIPPED = "skipped"  # no sound check could be drafted


@dataclass(frozen=True)
class Suggestion:
    id: str
    table: str
    kind: str  # freshness, row_count, null_rate, duplicate_keys, references, values, pattern, between or ai
    column: str | None
    state: State
    title: str
    evidence: str
    settings: dict[str, Any] = field(default_factory=dict)  # keys for the table's own section
    check: dict[str, Any] = field(default_factory=dict)  # or the keys of a [[checks]] entry
    alert_days: tuple[date, ...] = ()


@dataclass(frozen=True)
class _Drafts:
    key: ClassVar[str] = ""
    day: ClassVar[None] = None

    table: str
    suggestions: list[Suggestion]

    def renamed(self, rename: Rename) -> Self:
        suggestions = [replace(suggestion, table=rename(suggestion.table)) for suggestion in self.suggestions]
        return replace(self, table=rename(self.table), suggestions=suggestions)


class Shown(_Drafts):
    """A model's latest drafts for a table. It answers differently each time, so what is accepted is looked up here."""

    KIND: ClassVar[str] = "draft_cache"


class Tried(_Drafts):
    """Drafts of references as they were last tried, so that a page can show them without asking the source."""

    KIND: ClassVar[str] = "reference_cache"


class Patterns(_Drafts):
    """Drafts of patterns, likewise."""

    KIND: ClassVar[str] = "pattern_cache"


def draft(inputs: CheckInputs) -> list[Suggestion]:
    ordinary = _ordinary_days(inputs)
    rows, key = ordinary[None], _key(inputs)
    return [_freshness(inputs, rows), _row_count(inputs, rows), key, *_null_rates(inputs, ordinary, key)]


def automatic_cover(table: Table) -> str:
    if not table.auto:
        return "Automatic monitoring is off, so only written checks watch this table."
    but = ", except what ignore names" if table.ignore else ""
    return (
        f"Automatic monitoring covers changes in its rows, columns, null rates and values{but}. "
        "A draft adds a fixed limit, which also holds against a slow drift."
    )


def backtested(inputs: CheckInputs, setting: Setting, power: str | None = None) -> tuple[str, tuple[date, ...]]:
    """A rule's evidence, and the days on which it would have fired. Its `power` may be known already."""
    evaluation = replayer(inputs, setting)(setting)
    fired = tuple(compress(inputs.days, fired_on(evaluation)))
    days = record(inputs.table, fired, int(fired_on(evaluation, ALERT, OK).sum()))
    since = f"It follows the new normal, so it applies since {setting.since}. " if setting.since else ""
    power = power or power_of(setting, evaluation.results, ordinary_days(inputs) & ~fired_on(evaluation))[0].sentence
    return f"{since}{days} {power}", fired


def record(table: Table, fired: tuple[date, ...], days: int) -> str:
    listed = f" ({', '.join(map(table.step.title, fired[-3:]))}{' and earlier' * (len(fired) > 3)})" if fired else ""
    return f"It would have fired on {len(fired)} of the last {phrases.plural(days, table.period)}{listed}."


def blank_draft(table: Table, kind: str, title: str, column: str | None = None) -> Suggestion:
    name = ":".join([table.name, kind, *([] if column is None else [column])])
    return Suggestion(name, table.name, kind, column, State.SKIPPED, title, "")


def covered(blank: Suggestion, by: str) -> Suggestion:
    return replace(blank, state=State.COVERED, evidence=f"Covered by {by}.")


def _written(table: Table, metrics: tuple[str, ...], column: str | None = None) -> Check | None:
    columns = (EVERY, fold(column or ""))
    return next(
        (c for c in table.checks if c.metric in metrics and (not column or fold(c.column or "") in columns)), None
    )


def named_check(check: Check) -> str:
    rule = check.alert_if.text if check.alert_if else check.rule
    return f"the check '{check.title}'" if check.name or check.row_rule else f"the check {check.metric} {rule}"


def _with_limit(
    inputs: CheckInputs, blank: Suggestion, title: str, alert_if: str, level: Level, power: str | None = None
) -> Suggestion:
    setting = Setting(blank.column, blank.kind, "limit", alert_if=alert_if, since=level.since(alert_if[0] == "<"))
    if level.moved_on and not power:
        [result] = replayer(inputs, setting)(setting).results
        power = power_of(setting, [level.judged(result, parse_limit(alert_if))], np.isfinite(level.by_day))[0].sentence
    sentence, fired = backtested(inputs, setting, power)
    check = {key: value for key, value in setting.keys(blank.table).items() if value is not None}
    return replace(blank, state=State.SUGGESTED, title=title, evidence=sentence, check=check, alert_days=fired)


def _ordinary_days(inputs: CheckInputs) -> dict[str | None, Mask]:
    """The judged days that a limit must let pass, for the rows (under None) and for each column's null rate."""
    usable = ordinary_days(inputs) & ~np.isnan(inputs.panel.rows[inputs.judged])
    wanted = (some for some in totals(inputs) if some.forecast.block.metric.name in ("row_count", "null_rate"))
    results = (result for some in wanted for result in some.results(inputs.table.sensitivity_of))
    # A fixed limit makes no allowance for a day's age, so it must let a young day pass as it is.
    return {
        result.column: usable & ((result.status != ALERT) | inputs.still_changing(result.column)[inputs.judged])
        for result in settled(inputs, results)
    }


def _row_count(inputs: CheckInputs, ordinary: Mask) -> Suggestion:
    blank = blank_draft(inputs.table, "row_count", "Row count")
    if check := _written(inputs.table, ("row_count",)):
        return covered(blank, named_check(check))
    level = present_level(inputs, np.where(ordinary, inputs.panel.rows[inputs.judged], np.nan), Unit.COUNT)
    rows, period = level.values, inputs.table.period
    if not len(rows) or not rows.min():
        return replace(blank, evidence=f"Some ordinary {period}s have no rows, so any fixed floor would fire on them.")
    floor = max(1, int(rows.min() * ROW_FLOOR))
    floor -= floor % 10 ** max(0, len(str(floor)) - 2)
    each = f" a {period}" if inputs.table.time_column else ""
    return _with_limit(inputs, blank, f"At least {phrases.plural(floor, 'row')}{each}", f"< {floor}", level)


def _null_rates(inputs: CheckInputs, ordinary: dict[str | None, Mask], key: Suggestion) -> Iterator[Suggestion]:
    table = inputs.table
    for column in latest_columns(inputs):
        name = column.name
        blank = blank_draft(table, "null_rate", f"Empty values in {name}", name)
        if fold(name) == fold(table.time_column or "") or name in key.settings.get("key", ()):
            continue  # a day's rows all have a time, and the drafted key counts its own empty values
        if check := _written(table, ("null_rate", "null_count", "density"), name):
            yield covered(blank, named_check(check))
        elif fold(name) in map(fold, table.key):
            yield covered(blank, "the table's key")
        else:
            yield _null_rate(inputs, blank, column, ordinary[None] & ordinary.get(name, True))


def _null_rate(inputs: CheckInputs, blank: Suggestion, column: ColumnDays, ordinary: Mask) -> Suggestion:
    rates = column.figures.series("null_rate")[inputs.judged]
    # A column that was added reads as empty on the days before.
    usable = ordinary & (np.cumsum(rates < 1) > 0) & (rates >= 0)
    level = present_level(inputs, np.where(usable, rates, np.nan), Unit.SHARE)
    if not usable.any() or (worst := float(level.values.max())) >= MOSTLY_EMPTY:
        when = f"On some ordinary {inputs.table.period}s"
        return replace(blank, evidence=f"{when} most of it is empty, so a limit would catch little.")
    if not worst:
        title = f"{column.name} is never empty"
        return _with_limit(inputs, blank, title, "> 0", level, "It catches a single empty value.")
    limit = math.ceil(100 * min(worst * NULL_FACTOR + NULL_MARGIN, (1 + worst) / 2))
    power = f"It catches a rise from the usual {phrases.percent(float(np.median(level.values)))} to over {limit}%."
    return _with_limit(inputs, blank, f"{column.name} is at most {limit}% empty", f"> {limit}%", level, power)


def _key(inputs: CheckInputs) -> Suggestion:
    table, judged = inputs.table, inputs.judged
    blank = blank_draft(table, "duplicate_keys", "Duplicate keys")
    if table.key:
        return covered(blank, f"the table's key ({', '.join(table.key)})")
    if check := _written(table, ("duplicate_values",)):
        return covered(blank, named_check(check))
    rows = inputs.panel.rows[judged]
    due = np.array([day <= inputs.due for day in inputs.days])
    columns = {column.name: column for column in latest_columns(inputs)}
    kinds = {name: next(each.kind for each in reversed(column.days) if each) for name, column in columns.items()}
    for name in keys.candidates(table, kinds):
        column = columns[name]
        faults = (column.figures["duplicate_values"] + column.figures["null_count"])[judged]
        known = due & (rows > 0) & ~np.isnan(faults)
        # The days of a snapshot all begin with the same row.
        lowest = [each.min for each in column.days[judged] if each]
        roster = not table.time_column or (all(lowest) and 4 * len(set(lowest)) <= len(lowest))
        if keys.holds(table, name, list(zip(rows[known], faults[known], strict=True)), roster):
            break
    else:
        return replace(blank, evidence="No single column is plainly a key. If several are one together, set key.")
    accepted = inputs.accepted(SeriesKey("key", None, "duplicate_keys"))[judged]
    fired = tuple(compress(inputs.days, known & (faults > 0) & ~accepted))
    return replace(
        blank,
        column=name,
        state=State.SUGGESTED,
        title=f"{name} is a key: never empty, and unique{f' within a {table.period}' if table.time_column else ''}",
        evidence=f"{record(table, fired, int(known.sum()))} It catches a single duplicate.",
        settings={"key": [name]},
        alert_days=fired,
    )


def _freshness(inputs: CheckInputs, ordinary: Mask) -> Suggestion:
    table = inputs.table
    blank = blank_draft(table, "freshness", "Freshness")
    if table.max_age or (table.due is not None and table.freshness_by):
        return covered(blank, f"the table's {'max_age' if table.max_age else 'due time'}")
    if table.until:
        return replace(blank, evidence=f"Its data ends on {table.until}.")
    if table.freshness or table.shard:
        return covered(blank, f"the table's {'shard' if table.shard else 'freshness'} setting")
    if table.time_column and table.auto and not table.ignores(None, "row_count"):  # a max_age would overrule that
        return covered(blank, "the automatic monitoring, which learns when its rows come")
    if table.period != "day":
        return replace(blank, evidence=f"Its dates do not show when it is loaded. A late {table.period} has no rows.")
    column, ages = _ages_by_day(inputs) if table.time_column else _ages_when_measured(inputs)
    usual = {day: age for day in compress(inputs.days, ordinary) if (age := ages.get(day))}
    if not usual:
        return replace(blank, evidence="Nothing stored shows how often it is loaded. If you know, set max_age.")
    # An outage makes the first ordinary day after it look slow too.
    lately = [age for day, age in usual.items() if inputs.panel.position(day) >= inputs.marks.restart[-1]]
    longest = max(sorted(each)[math.ceil(0.95 * len(each)) - 1] for each in (list(usual.values()), lately) if each)
    hours = 6 * math.ceil((longest + LOAD_SLACK) / (6 * HOUR))
    accepted = set(compress(inputs.panel.days, inputs.accepted(SeriesKey("freshness", None, "freshness"))))
    fired = tuple(day for day, age in ages.items() if age > hours * HOUR and day not in accepted)
    return replace(
        blank,
        column=column,
        state=State.SUGGESTED,
        title=f"The newest {column} is at most {hours} hours old",
        evidence=f"{record(table, fired, len(ages))} That goes by the times in the rows, were they loaded once a day.",
        settings={"max_age": f"{hours}h", **({} if table.time_column else {"freshness_column": column})},
        alert_days=fired,
    )


def _ages_by_day(inputs: CheckInputs) -> tuple[str | None, dict[date, timedelta]]:
    """How old the table was at the end of each day, had that day's rows not come yet."""
    table, ages, newest = inputs.table, {}, None
    for day, profile in zip(inputs.panel.days, inputs.panel.profiles, strict=True):
        end = instant(day + DAY, table.zone)
        if profile and newest and day in inputs.days and day <= inputs.due:
            ages[day] = end - newest
        if profile is None:
            newest = None
        elif profile.row_count:
            times = (each for each in profile.columns if fold(each.name) == fold(table.time_column or ""))
            newest = _newest(next(times, None), table) or end
    return table.time_column, ages


def _ages_when_measured(inputs: CheckInputs) -> tuple[str | None, dict[date, timedelta]]:
    """For a table that is measured whole: the column that kept closest to the present, and how old it could get."""
    found = []
    for column in latest_columns(inputs):
        ages = {}
        for profile, figures in zip(inputs.panel.profiles[inputs.judged], column.days[inputs.judged], strict=True):
            if profile and (newest := _newest(figures, inputs.table)) and newest <= profile.measured_at + DAY:
                ages[profile.day] = max(profile.measured_at - newest, timedelta()) + DAY
        span = (column.figures["max_offset"] - column.figures["min_offset"])[inputs.judged]
        is_sparse = (inputs.panel.rows[inputs.judged] < DAILY_ROWS * span).any()
        if ages and min(ages.values()) <= 2 * DAY and not is_sparse:
            found.append((column.name, ages))
    return min(found, key=lambda each: max(each[1].values()), default=(None, {}))


def _newest(column: ColumnProfile | None, table: Table) -> datetime | None:
    if column is None or column.kind not in TIMES or not column.max:
        return None
    try:
        moment = datetime.fromisoformat(column.max)
        if column.kind is Kind.DATE:
            return instant(moment.date() + DAY, table.zone)
    except (ValueError, OverflowError):  # before the year 1 or after 9999
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=table.zone)


def latest_columns(inputs: CheckInputs) -> list[ColumnDays]:
    latest = next((profile for profile in reversed(inputs.panel.profiles) if profile), None)
    return [inputs.panel.columns[each.name] for each in latest.columns if not each.error] if latest else []
