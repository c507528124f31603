"""Can these days be trusted? The answer comes from the history alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from enum import StrEnum
from typing import TypeVar

from healthlib import phrases
from healthlib.checks.evaluation import Evaluation
from healthlib.incidents.faults import Fault, days_below, faults_of, inherited
from healthlib.incidents.health import Health
from healthlib.model.days import DAY, DayRange, listed, runs
from healthlib.model.tables import TableState
from healthlib.model.verdicts import Status
from healthlib.tasks import status
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure.schedule import within_limit
from healthlib.tasks.status import TableStatus

_NOT_JUDGED = {
    None: "Not measured.",
    Status.LEARNING: "Too few days came before to judge by.",
    Status.SKIPPED: "No check applies.",
    Status.PENDING: "Not due yet.",
}


class Trust(StrEnum):
    """Worst first."""

    NO = "no"
    UNKNOWN = "unknown"
    YES = "yes"


@dataclass(frozen=True)
class Gap:
    """Days of which nothing says that they are good."""

    days: tuple[DayRange, ...]  # none where it is about the table's present
    why: str


Dated = TypeVar("Dated", Fault, Gap)


@dataclass(frozen=True)
class TableAnswer:
    status: TableStatus  # now
    faults: Sequence[Fault]
    gaps: Sequence[Gap]

    @property
    def trust(self) -> Trust:
        return Trust.NO if self.faults else Trust.UNKNOWN if self.gaps else Trust.YES

    @property
    def checked_at(self) -> datetime | None:
        return self.status.summary.measured_at if self.status.summary else None

    @property
    def lines(self) -> list[str]:
        faults = (_line(fault.kind.capitalize(), fault.days, fault.message) for fault in self.faults)
        return [*faults, *(_line("Not known", gap.days, gap.why) for gap in self.gaps)]

    @property
    def reason(self) -> str:
        return " ".join(self.lines) or "Nothing is known to be wrong."


@dataclass(frozen=True)
class Answer:
    days: DayRange | None  # None for the state now
    tables: Sequence[TableAnswer]  # worst first

    @property
    def trust(self) -> Trust:
        return self.tables[0].trust

    @property
    def exit_code(self) -> int:
        return {Trust.YES: 0, Trust.NO: 1, Trust.UNKNOWN: 2}[self.trust]

    @property
    def headline(self) -> str:
        count, everything = sum(table.trust is self.trust for table in self.tables), len(self.tables)
        what = self.tables[0].status.table.name
        if everything > 1:
            what = f"{'all' if self.trust is Trust.YES else f'{count} of'} {phrases.plural(everything, 'table')}"
        when = f"for {self.days}" if self.days else "now"
        return {
            Trust.YES: f"Yes: {what} can be trusted {when}",
            Trust.NO: f"No: {what} cannot be trusted {when}",
            Trust.UNKNOWN: f"Not known: {what} could not be judged in full {when}",
        }[self.trust]


def answer(
    monitor: Monitor, names: Sequence[str] | None = None, first: date | None = None, last: date | None = None
) -> Answer:
    """With only `first`, up to the latest day that is due. With only `last`, that day."""
    config, start = monitor.config, first or last
    wanted = [table.name for table in config.select(names)]
    everyone = status.overview(monitor, [*wanted, *(above for name in wanted for above in config.graph.above(name))])
    statuses = {each.table.name: each for each in everyone.tables}
    # Unless it is asked for by name, a table that has ended keeps nobody from using the others.
    going = [name for name in wanted if name in (names or ()) or not _has_ended(statuses[name], start)]
    asked = [each for name, each in statuses.items() if name in (going or wanted)]
    if start:
        latest = (each.table.step.end(each.due) for each in asked if each.table.time_column)
        days = within_limit(DayRange(start, last or max([start, *latest])))
        answers = _on_days(monitor, asked, statuses, days, is_open_ended=not last)
    else:
        days, answers = (
            None,
            [_now(each, [statuses[x] for x in config.lineage.above(each.table.name)]) for each in asked],
        )
    answers.sort(key=lambda table: any(fault.cause for fault in table.faults))  # a cause before its effects
    return Answer(days, sorted(answers, key=lambda table: list(Trust).index(table.trust)))


def _has_ended(now: TableStatus, before: date | None) -> bool:
    return now.health is Health.ENDED and (not before or before > (now.table.until or date.max))


def _now(now: TableStatus, above: Sequence[TableStatus]) -> TableAnswer:
    """A check that only warns keeps nobody from using a table."""
    faults = [fault for fault in (*(now.summary.faults if now.summary else ()), *now.inherited) if fault.is_pending]
    own = now.summary if now.summary and now.health is Health.WARNING else now
    is_known = own.health in (Health.OK, Health.ALERT) or (own.health is Health.WARNING and (faults or now.lead))
    gaps = [] if is_known else [Gap((), own.reason)]
    unknown = (each for each in above if each.health in (Health.ERROR, Health.STALE))
    return TableAnswer(now, faults, [*gaps, *(Gap((), _from(x.table.name, x.reason)) for x in unknown)])


def _from(cause: str, why: str) -> str:
    return f"It is built from {cause}, of which that is not known. {why}"


def _on_days(
    monitor: Monitor,
    wanted: Sequence[TableStatus],
    statuses: Mapping[str, TableStatus],
    asked: DayRange,
    is_open_ended: bool,
) -> list[TableAnswer]:
    """The days are judged again, as the tables upstream are, so that the answer needs no `alert` to have run."""
    config = monitor.config
    born = {state.table: state.first_day or date.max for state in monitor.history.read([TableState]).of(TableState)}
    # A week downstream is built from all of its days, and a day in another time zone from two.
    whole = [DayRange(asked.first, asked.last, each.table.step).whole_days for each in wanted]
    wide = DayRange(min(days.first for days in whole) - DAY, max(days.last for days in whole) + DAY)
    faults, gaps, blind = {}, {}, {}
    since = {name: max(wide.first, born.get(name, date.max)) for name in statuses}
    for state, evaluation in status.judged(monitor, config.select(list(statuses)), since):
        table, due = evaluation.inputs.table, evaluation.inputs.due
        days = list(around := DayRange(wide.first, wide.last, table.step))
        faults[table.name], gaps[table.name] = faults_of(state, table, due, around), _gaps(evaluation, days)
        # What should have been measured by now, and was not or could not be checked.
        missed = (
            day for day in days if since[table.name] <= day <= due and evaluation.status(day) in (None, Status.ERROR)
        )
        blind[table.name] = _gaps(evaluation, list(missed) if table.time_column else [])
        if not (summary := statuses[table.name].summary) or not summary.measured_at:
            blind[table.name] = [Gap((), _NOT_JUDGED[None])]
    answers = []
    for now in wanted:
        table, above = now.table, config.lineage.above(now.table.name)
        last = max(asked.first, min(asked.last, now.due)) if is_open_ended else asked.last
        span, unseen = DayRange(asked.first, last, table.step), blind
        if table.time_column:
            found, unknown = [*faults[table.name], *inherited(config, table, faults)], gaps[table.name]
        else:  # it is used as it is now, and holds just those days too
            own = {name: replace(asked, period=config.tables[name].step) for name in above}
            built_from = inherited(config, table, {name: _within(faults[name], own[name]) for name in above})
            present, unseen = _now(now, ()), {name: _within(blind[name], own[name]) for name in above}
            found, unknown = [*present.faults, *(x for x in built_from if not x.is_pending)], list(present.gaps)
        for name in above:
            unknown += (Gap(days_below(x.days, config.tables[name], table), _from(name, x.why)) for x in unseen[name])
        answers.append(TableAnswer(now, _within(found, span), _within(unknown, span)))
    return answers


def _within(found: Sequence[Dated], asked: DayRange) -> list[Dated]:
    """Each with only these of its days. One that names none holds for all."""
    kept = ((each, runs((day for days in each.days for day in days if day in asked), asked.period)) for each in found)
    return [replace(each, days=tuple(days)) for each, days in kept if days or not each.days]


def _gaps(evaluation: Evaluation, days: Sequence[date]) -> list[Gap]:
    table, state = evaluation.inputs.table, evaluation.inputs.state
    by_reason: dict[str, list[date]] = {}
    for day in days:
        if (judged := evaluation.status(day)) not in (Status.OK, Status.ALERT):
            why = (
                evaluation.errors(day)[0].message if judged is Status.ERROR else table.step.reword(_NOT_JUDGED[judged])
            )
            by_reason.setdefault(f"Its data ended on {table.until}." if day > (table.until or day) else why, []).append(
                day
            )
    gaps = [Gap(tuple(runs(own, table.step)), why) for why, own in by_reason.items()]
    return [Gap((), f"The last run could not read it. {state.error}"), *gaps] if state and state.error else gaps


def _line(words: str, days: Sequence[DayRange], why: str) -> str:
    return f"{words}, {listed(days)}: {why}" if days and listed(days) not in why else f"{words}: {why}"
