"""Explain a finding by the segment that holds its change. This asks the source."""

from dataclasses import dataclass, replace
from datetime import date

from healthlib import phrases
from healthlib.checks.attribution import Contribution, contributions, expected_of
from healthlib.checks.evaluation import Evaluation
from healthlib.checks.rarity import is_common
from healthlib.checks.rules import compare
from healthlib.checks.rules.pairing import column_pairs
from healthlib.config import Table
from healthlib.model.catalogue import METRICS
from healthlib.model.days import DAY, DayRange
from healthlib.model.incidents import NO_SEGMENT
from healthlib.model.profiles import Slice
from healthlib.model.verdicts import Status, Verdict
from healthlib.privacy.figures import RARE
from healthlib.profiling.profiler import Profiler
from healthlib.profiling.slices import EMPTY, OTHER, can_split, slices
from healthlib.sources.budget import Budget
from healthlib.tasks.asking import asking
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
    is_compared = finding.check == compare.CHECK
    if not (baseline or is_compared) or not by:
        return Why(
            "There is no category to split it by."
            if baseline or is_compared
            else "There is no recent ordinary day to hold it against."
        )
    allowance, days = budget or monitor.budget(), DayRange(min(baseline, default=day), day, table.step)

    def ask(asked: Table, column: str | None, categories: dict[str, list[str]]) -> list[Slice]:
        with asking(monitor, asked, "why", allowance) as source:
            return slices(Profiler(source), column, finding.metric, categories, days)

    if is_compared:  # what it should have held is what its source holds, whatever earlier days were like
        pair = next(each for each in table.compares if each.source == finding.item)
        partner = evaluation.inputs.partners[pair.source]
        ours = column_pairs(pair, partner.columns, evaluation.inputs.panel.columns)
        theirs = {new: old for old, new in ours.items()}
        if finding.column and finding.column not in theirs:
            return Why("This finding cannot be split by segment.")
        known = {name: partner.columns[theirs[name]].values[0] for name in by if name in theirs}
        by = {name: sorted({*by[name], *values}) for name, values in known.items() if values}
        found = ask(table, finding.column, by)
        column = finding.column and theirs[finding.column]
        other = ask(monitor.config.table(pair.source), column, {theirs[name]: values for name, values in by.items()})
        other = [replace(each, by=ours[each.by]) for each in other]
        usual = expected_of(found, other, day, baseline if of_rows and pair.tolerance is None else ())
        baseline = [date.min]
        found = [*(each for each in found if each.day == day), *(replace(each, day=date.min) for each in usual)]
    else:
        found = ask(table, finding.column, by)
    # Columns that went empty together, as in a failed join, do not explain each other.
    emptied = {each.column for each in evaluation.findings(day) if each.metric == "null_rate" and not of_rows}
    counts = of_rows or METRICS[finding.metric].condition is not None
    ranked = contributions(found, day, baseline, of_rows, counts)
    ranked = [each for each in ranked if each.segment != EMPTY or each.by not in emptied]
    segments = tuple(
        Segment(each.by, _value(each, by), each.share, each.weight, each.stands_out) for each in ranked[:10]
    )
    if finding.segment and not (ranked and ranked[0].stands_out and segments[0].value in finding.segment.values()):
        return Why("The finding names its segment.")  # which is too small to move the column's total
    if not ranked or not ranked[0].stands_out:
        return Why(NO_SEGMENT, segments, True)
    lead, panels = segments[0], [(evaluation.inputs.panel, segments[0].column)]
    if is_compared:  # a value that the target lacks is known from its source
        panels.append((partner, theirs[lead.column]))
    is_named = ranked[0].segment in (EMPTY, OTHER) or any(
        is_common(panel, name, lead.value, day) for panel, name in panels
    )
    return Why(_headline(finding, ranked[0], lead if is_named else replace(lead, value=RARE)), segments, True)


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
        if (
            name != finding.column
            and name in (finding.segment or [name])
            and any(day and len(day.values or ()) > 1 for day in days)
        ):
            found[name] = values
    return dict(sorted(found.items(), key=lambda item: len(item[1]))[:MAX_COLUMNS])


def _value(contribution: Contribution, by: dict[str, list[str]]) -> str:
    special = {EMPTY: "(empty)", OTHER: "(another value)"}
    return special.get(contribution.segment) or by[contribution.by][contribution.segment]


def _headline(finding: Verdict, lead: Contribution, segment: Segment) -> str:
    metric, share = METRICS[finding.metric], phrases.percent(round(lead.share, 2))
    where = f"{segment.column} = {phrases.shorten(segment.value, 60)}"
    size = f"(that is {phrases.percent(lead.weight)} of {'the usual' if metric.name == 'row_count' else 'all'} rows)"
    if finding.check == compare.CHECK:
        size = f"(that is {phrases.percent(lead.weight)} of the rows, going by {finding.item})"
    if metric.name == "row_count":
        return f"{share} of the {'extra' if lead.change > 0 else 'missing'} rows have {where} {size}."
    if metric.condition and lead.change > 0:
        return f"{share} of the new {metric.counted} have {where} {size}."
    return f"{share} of the change is in rows with {where} {size}."
