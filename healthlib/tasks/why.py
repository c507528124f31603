"""Explain a finding by the segment that holds its change. This asks the source."""

from dataclasses import dataclass
from datetime import date

from healthlib import phrases
from healthlib.checks.attribution import Contribution, contributions
from healthlib.checks.evaluation import Evaluation
from healthlib.model.catalogue import METRICS
from healthlib.model.days import DAY, DayRange, local_day
from healthlib.model.tables import Spend
from healthlib.model.verdicts import Status, Verdict
from healthlib.profiling.profiler import Profiler
from healthlib.profiling.segments import EMPTY, OTHER, can_split, slices
from healthlib.sources import connect
from healthlib.sources.base import Budget
from healthlib.tasks.context import Monitor
from healthlib.tasks.judging import judge

MAX_COLUMNS = 12
BASELINE_DAYS = 7
BASELINE_WEEKS = 3  # rows are compared with the same weekday


@dataclass(frozen=True)
class Segment:
    column: str
    value: str
    share: float  # of the change
    weight: float  # of the rows
    stands_out: bool


@dataclass(frozen=True)
class Why:
    headline: str
    segments: tuple[Segment, ...] = ()  # the one that is most out of proportion first
    asked: bool = False  # False where the question does not apply, which the headline then says


def why(monitor: Monitor, finding: Verdict, budget: Budget | None = None) -> Why:
    """Raises a HealthlibError if the source cannot answer."""
    table, day, of_rows = monitor.config.table(finding.table), finding.day, finding.metric == "row_count"
    if not can_split(finding.metric) or not table.time_column:
        return Why(
            "This finding cannot be split by segment."
            if table.time_column
            else "Only the present of this table is known."
        )
    if of_rows and not finding.value:
        return Why("The day has no rows in any segment.")
    evaluation = judge(monitor, table.name, DayRange.ending(day, 7 * BASELINE_WEEKS + 1, table.step))
    baseline = _baseline(evaluation, day, of_rows and table.period == "day")
    by = _categories(evaluation, finding, baseline)
    if not baseline or not by:
        return Why(
            "There is no category to split it by."
            if baseline
            else "There is no recent ordinary day to hold it against."
        )
    with connect(table, budget or monitor.budget()) as source:
        found = slices(Profiler(source), finding.column, finding.metric, by, DayRange(min(baseline), day, table.step))
    if source.bytes_billed:
        now = monitor.now()
        monitor.history.write([Spend(table.name, local_day(now, table.zone), now, source.bytes_billed, "why")])
    ranked = contributions(found, day, baseline, of_rows)
    segments = tuple(
        Segment(each.by, _value(each, by), each.share, each.weight, each.stands_out) for each in ranked[:10]
    )
    if not ranked or not ranked[0].stands_out:
        return Why(f"No segment stands out: the change is spread over {', '.join(list(by)[:4])}.", segments, True)
    return Why(_headline(finding, ranked[0], segments[0]), segments, True)


def _baseline(evaluation: Evaluation, day: date, same_weekday: bool) -> list[date]:
    inputs = evaluation.inputs
    ordinary = [
        each
        for each in reversed(list(inputs.days)[:-1])
        if evaluation.status(each) is not Status.ALERT
        and inputs.panel.rows[position := inputs.panel.position(each)] > 0
        and inputs.marks.usable[position]
    ]
    weekdays = [each for each in ordinary if (day - each) % (7 * DAY) == 0 * DAY]
    return weekdays if same_weekday and weekdays else ordinary[:BASELINE_DAYS]


def _categories(evaluation: Evaluation, finding: Verdict, baseline: list[date]) -> dict[str, list[str]]:
    """The columns to split by, those of fewest values first, with their values as the history knows them."""
    panel, found = evaluation.inputs.panel, {}
    for name, column in panel.columns.items():
        days = [column.days[panel.position(day)] for day in (*baseline, finding.day)]
        values = sorted({value for day in days if day for value in day.values or ()})
        if name != finding.column and any(day and len(day.values or ()) > 1 for day in days):
            found[name] = values
    return dict(sorted(found.items(), key=lambda item: len(item[1]))[:MAX_COLUMNS])


def _value(contribution: Contribution, by: dict[str, list[str]]) -> str:
    special = {EMPTY: "(empty)", OTHER: "(another value)"}
    return special.get(contribution.segment) or by[contribution.by][contribution.segment]


def _headline(finding: Verdict, lead: Contribution, segment: Segment) -> str:
    metric, share = METRICS[finding.metric], phrases.percent(round(lead.share, 2))
    where = f"{segment.column} = {phrases.shorten(segment.value, 60)}"
    size = f"(that is {phrases.percent(lead.weight)} of {'the usual' if metric.name == 'row_count' else 'all'} rows)"
    if metric.name == "row_count":
        return f"{share} of the {'extra' if lead.change > 0 else 'missing'} rows have {where} {size}."
    if metric.condition and lead.change > 0:
        return f"{share} of the new {metric.counted} have {where} {size}."
    return f"{share} of the change is in rows with {where} {size}."
