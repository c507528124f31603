"""The radar's axes. Each scores a day from 0 to 1, where 1 is as it should be; docs/dashboard.md defines them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd

from healthlib import phrases
from healthlib.checks.evaluation import Evaluation, evaluate
from healthlib.checks.results import ALERT, OK, CheckResult
from healthlib.config import Table, fold, match_name
from healthlib.frames import series
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import OF_KEY, OF_VERSIONS
from healthlib.model.days import DayRange, Period
from healthlib.model.verdicts import LabelKind, Status, Verdict
from healthlib.model.wording.amounts import amount

HEALTHY_DAYS = 28  # the healthy shape is the median of the days without a finding among these earlier ones

AXES = {
    "Volume": "Rows against the usual number: the smaller over the larger.",
    "Freshness": "The age limit over the age. Without a limit: how far into the period its rows reach, against usual.",
    "Density": "100% less the points by which density is off usual, for the column that strays most.",
    "Uniqueness": "The share of rows whose key is neither empty nor repeated. Without a key: of rows that differ.",
    "Cardinality": "Distinct values against usual, of the column that strays most.",
    "Value range": "How much of the span from min to max lies in the expected range, of the worst number column. "
    "If its typical size is out of range: that size against usual.",
}
_METRICS = {
    "Volume": ("row_count", "lost_rows"),
    "Freshness": ("freshness", "newest_row", "source"),
    "Density": ("null_rate", "null_count", "density"),
    "Uniqueness": (*OF_KEY, *OF_VERSIONS, "repeated_rows", "repeated_rate"),
    "Cardinality": ("cardinality", "selectivity"),
    "Value range": ("min", "max", "magnitude"),
}


@dataclass(frozen=True)
class _Score:
    """One candidate for an axis, over the judged days. The lowest counts."""

    values: Array
    detail: Callable[[int], str]


def radar_days(day: date, period: Period) -> DayRange:
    """The days that must be judged for one day's radar."""
    return DayRange.ending(day, HEALTHY_DAYS + 1, period)


def axis_of(finding: Verdict, table: Table) -> str | None:
    if finding.metric == "max_offset" and fold(finding.column or "") == fold(table.time_column or ""):
        return "Freshness"
    return next((axis for axis, metrics in _METRICS.items() if finding.metric in metrics), None)


def radar(evaluation: Evaluation, day: date, present: Verdict | None = None) -> pd.DataFrame:
    """A row for each axis: the day's score, the healthy `target`, and whether it has a finding.

    `present` is what is wrong with the table now. `elsewhere` has the first finding that belongs to no axis.
    """
    inputs = evaluation.inputs
    day = inputs.days.period.start(day)
    position, fired = inputs.days.index(day), dict[str | None, Verdict]()
    for each in filter(None, [*series.problems(evaluation, day), present]):
        fired.setdefault(axis_of(each, inputs.table), each)
    incidents = {label.day for label in inputs.labels if label.kind is LabelKind.INCIDENT}
    earlier = [each for each in radar_days(day, inputs.days.period) if each < day and each not in incidents]
    healthy = [inputs.days.index(each) for each in earlier if evaluation.status(each) is Status.OK]
    if not inputs.table.auto:  # its usual values are needed all the same
        evaluation = evaluate(replace(inputs, table=inputs.table.model_copy(update={"auto": True})))
    scorers = _volume, _freshness, _density, _uniqueness, _cardinality, _value_range
    rows = []
    for axis, scorer in zip(AXES, scorers, strict=True):
        with np.errstate(all="ignore"):
            scores = list(scorer(evaluation))
        lowest = np.fmin.reduce([np.full(len(inputs.days), np.nan), *(each.values for each in scores)])
        usual = lowest[healthy][~np.isnan(lowest[healthy])]
        worst = next((each for each in scores if each.values[position] == lowest[position]), None)
        score, finding = lowest[position], fired.get(axis)
        if present and axis == axis_of(present, inputs.table) == "Freshness" and present.metric != "max_offset":
            finding = present
            score = float(_in_time(finding.value, finding.high)) if finding.status is Status.ALERT else np.nan
        reading = worst.detail(position) if worst else inputs.days.period.reword("Nothing to score for this day.")
        rows.append(
            {
                "table": inputs.table.name,
                "day": pd.Timestamp(day),
                "axis": axis,
                "score": score,
                "target": float(np.median(usual)) if len(usual) else np.nan,
                "finding": finding is not None,
                "detail": finding.message if finding else reading,
                "elsewhere": fired[None].message if None in fired else "",
            }
        )
    return pd.DataFrame(rows)


def has_shape(scores: pd.DataFrame) -> bool:
    """Whether a table has figures on enough axes to be drawn."""
    return bool((scores["score"].notna() | scores["target"].notna()).groupby(scores["table"]).sum().max() >= 3)


def _volume(evaluation: Evaluation) -> Iterable[_Score]:
    return [_against_usual(result) for result in _auto(evaluation, "row_count")]


def _density(evaluation: Evaluation) -> Iterable[_Score]:
    # In points: as a ratio, a column that goes from 1% to 2% filled would count as half wrong.
    return [_of_series(1 - np.abs(result.value - _usual(result)), result) for result in _auto(evaluation, "null_rate")]


def _cardinality(evaluation: Evaluation) -> Iterable[_Score]:
    return [_against_usual(result) for result in _auto(evaluation, "cardinality")]


def _freshness(evaluation: Evaluation) -> Iterable[_Score]:
    inputs = evaluation.inputs
    rows = inputs.panel.rows[inputs.judged]
    measured = np.zeros(len(rows), bool)
    for result in evaluation.find(None, "freshness"):
        late = _in_time(result.value, result.high)
        score = np.select([result.status == OK, result.status == ALERT], [1, late], np.nan)
        measured |= ~np.isnan(score)
        yield _Score(score, _message(result))
    if not (name := match_name(inputs.table.time_column or "", inputs.panel.columns)):
        return
    reach = inputs.panel.columns[name].figures["max_offset"][inputs.judged]
    latest = [result for result in _auto(evaluation, "max_offset") if result.column == name]
    usual = _usual(latest[0]) if latest else np.full(len(rows), np.nan)
    # Dates have no time of day, so that any row reaches the end of its day.
    score = np.select(
        [measured | np.isnan(rows), rows == 0, usual > 1e-6], [np.nan, 0, np.clip(reach / usual, 0, 1)], 1
    )
    newest = inputs.panel.columns[name].days[inputs.judged]
    yield _Score(
        score, lambda at: f"The newest row is of {day.max}." if (day := newest[at]) and day.max else "No rows."
    )


def _in_time(age: Array | float | None, limit: Array | float | None) -> Array:
    """The score of a table that is late. A missed deadline or a missing table has no age to weigh."""
    with np.errstate(all="ignore"):
        share = np.asarray(limit, float) / np.asarray(age, float)
    return np.where(share < 1, share, 0)


def _uniqueness(evaluation: Evaluation) -> Iterable[_Score]:
    inputs = evaluation.inputs
    figures, key = inputs.panel.figures, inputs.table.key
    bad = (figures["duplicate_keys"] + figures["null_keys"] if key else figures["repeated_rows"])[inputs.judged]
    rows = inputs.panel.rows[inputs.judged]
    what = "keys are empty or repeated" if key else "rows repeat another"
    yield _Score(1 - bad / rows, lambda at: f"{phrases.number(bad[at])} {what}, in {phrases.plural(rows[at], 'row')}.")


def _value_range(evaluation: Evaluation) -> Iterable[_Score]:
    highest = {result.column: result for result in _auto(evaluation, "max")}
    yield from (_span(each, highest[each.column]) for each in _auto(evaluation, "min") if each.column in highest)
    # The range of a long-tailed column's maximum is so wide that a change of scale can fit into it.
    for result in _auto(evaluation, "magnitude"):
        ratio = _against_usual(result)
        yield replace(ratio, values=np.where(result.status == ALERT, ratio.values, np.nan))


def _span(least: CheckResult, most: CheckResult) -> _Score:
    low = -np.inf if least.low is None else least.low
    high = np.inf if most.high is None else most.high
    inside = np.minimum(most.value, high) - np.maximum(least.value, low)
    share = np.where(most.value > least.value, np.clip(inside / (most.value - least.value), 0, 1), inside >= 0)

    def detail(at: int) -> str:
        ends = " to ".join(amount("min", result.value[at]) for result in (least, most))
        return "Every number column is in its range." if share[at] == 1 else f"{least.column} ran from {ends}."

    return _Score(np.where(np.isnan(_usual(least) + _usual(most) + inside), np.nan, share), detail)


def _against_usual(result: CheckResult) -> _Score:
    value, usual = result.value, _usual(result)
    return _of_series(np.where(value == usual, 1, np.minimum(value, usual) / np.maximum(value, usual)), result)


def _of_series(score: Array, result: CheckResult) -> _Score:
    def detail(at: int) -> str:
        return "Every column is as usual." if result.column and score[at] > 0.995 else _message(result)(at)

    return _Score(score, detail)


def _auto(evaluation: Evaluation, metric: str) -> list[CheckResult]:
    return [x for x in evaluation.results if (x.check, x.metric) == ("auto", metric) and not x.segment]


def _usual(result: CheckResult) -> Array:
    """The expected value, on the days that were judged."""
    return np.where(np.isin(result.status, (OK, ALERT)), np.nan if result.expected is None else result.expected, np.nan)


def _message(result: CheckResult) -> Callable[[int], str]:
    days = list(result.days)
    return lambda at: verdict.message if (verdict := result.verdict(days[at])) else ""
