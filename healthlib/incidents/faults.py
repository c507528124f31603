"""What is wrong with which days of a table, and with the tables that are built from it. No I/O and no clock."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum

from healthlib import phrases
from healthlib.checks.ranking import ranked
from healthlib.checks.within.relations import RELATIONS
from healthlib.config import Config, Table
from healthlib.config.lineage import Reach
from healthlib.errors import ConfigError
from healthlib.incidents.health import STRIP_DAYS, still_wrong
from healthlib.incidents.state import AlertState
from healthlib.model.catalogue import FAILING_ROWS, metric_of
from healthlib.model.days import DAY, DayRange, instant, listed, local_day, runs
from healthlib.model.findings import Ending, Finding, topic
from healthlib.model.verdicts import LabelKind, Status, Verdict

MAX_COLUMNS = 5  # that a sentence names

Part = str | None  # a column of a table, or None for its rows


class FaultKind(StrEnum):
    HARMED = "harmed"
    RESTATED = "restated"
    LATE = "late"
    UNUSUAL = "unusual"  # a finding that is no clear harm, and that nobody has accepted
    BUILT_FROM_HARM = "built from harm"


@dataclass(frozen=True)
class Fault:
    """The findings of one column, rule or trait, with the days that they spoil."""

    kind: FaultKind
    parts: tuple[Part, ...]
    days: tuple[DayRange, ...]  # none where it holds for all days, as a missing column does
    message: str
    is_pending: bool  # it keeps its table from being healthy, until it is repaired or labelled
    cause: str | None = None  # the table upstream that has it

    def covers(self, day: date) -> bool:
        return not self.days or any(day in days for days in self.days)


def parts_of(finding: Verdict, beside: Sequence[Verdict], table: Table) -> list[Part]:
    """What a finding says is wrong. `beside` are the table's others."""
    if columns := _read_by(finding, table):
        return list(columns)
    if finding.metric in RELATIONS and any(other.metric not in RELATIONS for other in beside):
        return []  # the others say which of its two columns broke
    if finding.metric == "segment_rate" or (metric_of(finding.metric).per_value and finding.harm):
        # The rows of a value that is gone are missing, unless they have another value now, or none.
        is_changed = any(x.column == finding.column and x.metric in ("null_rate", "new_rate") for x in beside)
        return [finding.column] if is_changed else [finding.column, None]
    return [finding.column]


def _read_by(finding: Verdict, table: Table) -> list[str]:
    """The columns of a custom metric, or of a rule that names none."""
    metric = table.custom_metric(finding.metric)
    rules = (
        check.require for check in table.checks if finding.metric == FAILING_ROWS.name and check.title == finding.check
    )
    if not (rule := next(rules, None)) and not metric:
        return []
    from healthlib.config import expressions  # slow to import

    with suppress(ConfigError):
        if metric:
            return expressions.aggregation(metric.sql, table.dialect).columns
        return expressions.condition(rule or "", table.dialect, "require").columns
    return []


def faults_of(state: AlertState, table: Table, due: date, asked: DayRange | None = None) -> list[Fault]:
    """A table's faults, the likeliest cause first: on the days that are `asked`, or else all recent and pending ones.

    A table that is measured whole has only what is wrong now.
    """
    days = asked or DayRange(due - table.step * (STRIP_DAYS - 1), date.max)
    pending = still_wrong(state, table, due) | (state.bad_days_of(state.incident) if state.incident else set())
    findings = [finding for finding in state.standing if _counts(finding, state)]
    grouped: dict[tuple[FaultKind, str, bool], list[Finding]] = {}
    for finding in findings:
        is_pending = finding.is_open or finding.day in pending
        spoiled = _days_of(finding, state)
        if not spoiled or (is_pending and not asked) or any(day in days for day in spoiled):
            grouped.setdefault((_kind_of(finding), topic(finding), is_pending), []).append(finding)
    by_day: dict[date, list[Verdict]] = {}
    for finding in findings:
        by_day.setdefault(finding.day, []).append(finding)
    faults = {}
    for (kind, _, is_pending), own in grouped.items():
        latest = max(finding.day for finding in own)
        lead = ranked(finding for finding in own if finding.day == latest)[0]
        parts = dict.fromkeys(part for finding in own for part in parts_of(finding, by_day[finding.day], table))
        each_days = [_days_of(finding, state) for finding in own]
        spoiled = [day for some in each_days for day in some if not asked or day in asked] if all(each_days) else []
        faults[lead] = Fault(kind, tuple(parts), tuple(runs(spoiled, table.step)), lead.message, is_pending)
    return [*(faults[lead] for lead in ranked(faults)), *_labelled(state, days)]


def _counts(finding: Finding, state: AlertState) -> bool:
    if finding.status is not Status.ALERT or finding.warn_only:
        return False
    if finding.is_open or not state.has_days:
        return finding.is_open
    is_settled = any(x.has_settled and x.day <= finding.day <= x.last_day for x in state.incidents)
    is_fine = state.is_accepted(finding) or (is_settled and not finding.is_excluded)
    return finding.spoils_day and not is_fine and not finding.kind.is_of_the_schema


def _days_of(finding: Finding, state: AlertState) -> list[date]:
    """None are given where it holds for all."""
    if finding.kind.is_of_the_past:
        damage = (damage for damage in state.damage if damage.series_key == finding.series_key)
        return [day for each in damage for days in each.days for day in days]
    return [finding.day] if state.has_days and not finding.kind.is_of_the_schema else []


def _kind_of(finding: Finding) -> FaultKind:
    if finding.is_late:
        return FaultKind.LATE
    if finding.kind.is_of_the_past and finding.column:
        return FaultKind.RESTATED
    is_harm = finding.harm or finding.is_excluded or not finding.kind.has_learnt_range
    return FaultKind.HARMED if is_harm else FaultKind.UNUSUAL


def _labelled(state: AlertState, days: DayRange) -> Iterator[Fault]:
    """The days that a person calls bad, and on which no check has found anything."""
    found = state.bad_days | {finding.day for finding in state.findings if finding.ending is Ending.RECOVERED}
    by_note: dict[str, list[date]] = {}
    for label in state.labels if state.has_days else ():
        if label.kind is LabelKind.INCIDENT and label.day in days and label.day not in found:
            by_note.setdefault(label.note, []).append(label.day)
    for note, own in by_note.items():
        message = f"Labelled as an incident: {note}" if note else "Labelled as an incident."
        yield Fault(FaultKind.HARMED, (None,), tuple(runs(own, state.period)), message, is_pending=False)


def reach_of(config: Config, table: str, parts: Iterable[Part]) -> dict[str, Reach]:
    """The tables that are built from these parts of a table, upstream first."""
    reached: dict[str, Reach] = {}
    for part in parts:
        for name, reach in config.lineage.below(table, part).items():
            reached[name] = reached.get(name, Reach()) | reach
    return reached


def reached_by(config: Config, table: str, findings: Sequence[Verdict]) -> dict[str, Reach]:
    """The same, for what some findings say is wrong."""
    if table not in config.tables:
        return {}
    wrong = [finding for finding in findings if finding.status is Status.ALERT]
    return reach_of(config, table, {part: None for x in wrong for part in parts_of(x, wrong, config.tables[table])})


def inherited(config: Config, table: Table, faults: Mapping[str, Sequence[Fault]]) -> list[Fault]:
    """What a table is built from of the `faults` of others, each told of the table furthest upstream that has it."""
    found: list[Fault] = []
    for cause in config.lineage.above(table.name):
        alike: dict[tuple[FaultKind, tuple[DayRange, ...], bool], list[Part]] = {}
        for fault in faults.get(cause, ()):
            if fault.is_pending or fault.kind is not FaultKind.UNUSUAL:
                parts = (part for part in fault.parts if table.name in config.lineage.below(cause, part))
                alike.setdefault((fault.kind, fault.days, fault.is_pending), []).extend(parts)
        earlier = [fault for fault in found if fault.cause in config.graph.above(cause)] if alike else []
        for (kind, days, is_pending), used in alike.items():
            if reach := reach_of(config, cause, used).get(table.name):
                message = _sentence(cause, kind, list(dict.fromkeys(used)), days, reach)
                own_days = days_below(days, config.tables[cause], table)
                columns = (*sorted(reach.columns), *([None] if reach.rows else ()))
                fault = Fault(FaultKind.BUILT_FROM_HARM, columns, own_days, message, is_pending, cause)
                if not any(_includes(other, fault) for other in earlier):
                    found.append(fault)
    return found


def _includes(fault: Fault, other: Fault) -> bool:
    has_its_days = all(fault.covers(day) for days in other.days for day in days) if other.days else not fault.days
    return has_its_days and set(other.parts) <= set(fault.parts) and fault.is_pending >= other.is_pending


def days_below(days: Sequence[DayRange], above: Table, below: Table) -> tuple[DayRange, ...]:
    """The periods that hold the same dates or, in another time zone, the same moments. A whole table has none."""
    own: set[date] = set()
    for span in (span.whole_days for span in days if below.time_column):
        start, end = instant(span.first, above.zone), instant(span.last + DAY, above.zone) - timedelta(seconds=1)
        own.update(span, (local_day(moment, below.zone) for moment in (start, end)))
    return tuple(runs(own, below.step))


def _sentence(cause: str, kind: FaultKind, parts: Sequence[Part], days: Sequence[DayRange], reach: Reach) -> str:
    """It holds no figure, so that it may be sent."""
    what = cause if None in parts else _named([f"{cause}.{part}" for part in parts])
    state = f"which {'is' if None in parts or len(parts) == 1 else 'are'} {kind}" + (
        f" for {listed(days)}" if days else ""
    )
    if not reach.is_certain:
        return f"It may be built from {what}, {state}. The SQL between the two is not known."
    if reach.rows:
        return f"Its rows are built from {what}, {state}."
    return (
        f"Its {_named(sorted(reach.columns))} {'is' if len(reach.columns) == 1 else 'are'} built from {what}, {state}."
    )


def reached_parts(reach: Reach) -> str:
    return _named([*(["its rows"] if reach.rows else ()), *sorted(reach.columns)])


def _named(names: Sequence[str]) -> str:
    return phrases.first_few(names, MAX_COLUMNS)
