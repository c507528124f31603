"""Can these days be trusted? The answer comes from the history alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum

from healthlib import phrases
from healthlib.checks.evaluation import Evaluation
from healthlib.incidents.faults import Fault, faults_of, inherited, within
from healthlib.incidents.health import Health
from healthlib.model.days import DayRange, listed, runs
from healthlib.model.tables import TableState
from healthlib.model.verdicts import Status
from healthlib.tasks import status
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure.schedule import within_limit
from healthlib.tasks.status import TableStatus

_NOT_JUDGED = {
    None: "not measured",
    Status.ERROR: "could not be checked",
    Status.LEARNING: "too few days before to judge by",
    Status.SKIPPED: "no check applies",
    Status.PENDING: "not due yet",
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


@dataclass(frozen=True)
class TableAnswer:
    status: TableStatus  # now
    days: DayRange | None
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
        faults = (f"{_lead(fault.kind.capitalize(), fault.days)} {fault.message}" for fault in self.faults)
        return [*faults, *(f"{_lead('Not known', gap.days)} {gap.why}" for gap in self.gaps)]

    @property
    def reason(self) -> str:
        if lines := self.lines:
            return lines[0]
        return "Nothing is known to be wrong." if self.days else self.status.reason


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
            what = f"{'all' if count == everything else f'{count} of'} {phrases.plural(everything, 'table')}"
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
    statuses = status.overview(monitor, names).tables
    if start := first or last:
        latest = (each.table.step.end(each.due) for each in statuses if each.table.time_column)
        days = within_limit(DayRange(start, last or max([start, *latest])))
        answers = _on_days(monitor, statuses, days, is_open_ended=not last)
    else:
        days, answers = None, list(map(_now, statuses))
    return Answer(days, sorted(answers, key=lambda table: list(Trust).index(table.trust)))


def _now(now: TableStatus) -> TableAnswer:
    """A check that only warns keeps nobody from using a table."""
    faults = [fault for fault in (*(now.summary.faults if now.summary else ()), *now.inherited) if fault.is_pending]
    own_health = now.summary.health if now.summary and now.health is Health.WARNING else now.health
    is_known = own_health in (Health.OK, Health.ALERT) or (own_health is Health.WARNING and (faults or now.lead))
    why = now.summary.reason if now.summary and now.health is Health.WARNING else now.reason
    return TableAnswer(now, None, faults, [] if is_known else [Gap((), why)])


def _on_days(
    monitor: Monitor, statuses: Sequence[TableStatus], asked: DayRange, is_open_ended: bool
) -> list[TableAnswer]:
    """The days are judged again, as the tables upstream are, so that the answer needs no `alert` to have run."""
    config, wanted = monitor.config, {each.table.name: each for each in statuses}
    tables = config.select([*wanted, *(above for name in wanted for above in config.graph.above(name))])
    born = {state.table: state.first_day for state in monitor.history.read([TableState]).of(TableState)}
    # A week downstream is built from all of its days.
    whole = [DayRange(asked.first, asked.last, each.table.step).whole_days for each in statuses]
    wide = DayRange(min(days.first for days in whole), max(days.last for days in whole))
    since = {table.name: max(wide.first, born.get(table.name) or date.max) for table in tables}
    faults, gaps, spans = {}, {}, {}
    for state, evaluation in status.judged(monitor, tables, since):
        table, due = evaluation.inputs.table, evaluation.inputs.due
        faults[table.name] = faults_of(state, table, due, DayRange(wide.first, wide.last, table.step))
        last = max(asked.first, min(asked.last, due)) if is_open_ended else asked.last
        spans[table.name] = DayRange(asked.first, last, table.step)
        gaps[table.name] = _gaps(evaluation, spans[table.name])
    answers = []
    for name, now in wanted.items():
        found = (within(fault, spans[name]) for fault in (*faults[name], *inherited(config, now.table, faults)))
        unknown = gaps[name] if now.table.time_column else _now(now).gaps  # a whole table is used as it is now
        answers.append(TableAnswer(now, spans[name], list(filter(None, found)), unknown))
    return answers


def _gaps(evaluation: Evaluation, days: DayRange) -> list[Gap]:
    by_reason: dict[str, list[date]] = {}
    for day in days:
        if (judged := evaluation.status(day)) not in (Status.OK, Status.ALERT):
            errors = evaluation.errors(day) if judged is Status.ERROR else []
            why = errors[0].message if errors else f"{days.period.reword(_NOT_JUDGED[judged]).capitalize()}."
            by_reason.setdefault(why, []).append(day)
    gaps = [Gap(tuple(runs(own, days.period)), why) for why, own in by_reason.items()]
    state = evaluation.inputs.state
    return [Gap((), f"The last run could not read it. {state.error}"), *gaps] if state and state.error else gaps


def _lead(words: str, days: Sequence[DayRange]) -> str:
    return f"{words}, {listed(days)}:" if days else f"{words}:"
