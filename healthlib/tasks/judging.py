"""Load what is known of tables, and judge it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial

from healthlib.checks.evaluation import Evaluation, evaluate
from healthlib.checks.inputs import CheckInputs, with_warm_up
from healthlib.checks.lasting import settled_changes
from healthlib.checks.panel import Panel
from healthlib.checks.ranges.creep import reference_days
from healthlib.checks.rules.compare import partner_panel
from healthlib.config import Table, fold
from healthlib.config.windows import warm_up
from healthlib.errors import HistoryError
from healthlib.history import Records
from healthlib.history.definitions import bound
from healthlib.incidents.resuming import with_alert_state
from healthlib.incidents.state import FACTS, state_of
from healthlib.model.days import DayRange, local_day
from healthlib.model.profiles import DayProfile, Reading
from healthlib.model.tables import TableState
from healthlib.model.verdicts import Label, Status, Verdict
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure.schedule import BACKTEST_DAYS, within_limit

TABLES_PER_READ = 25


Loaders = dict[str, Callable[[], CheckInputs]]


def gather(monitor: Monitor, spans: Mapping[str, DayRange], extra_warm_up: int = 0) -> Iterator[CheckInputs]:
    """The inputs for judging each named table on its days. It reads the history only."""
    return (load() for _, load in loaders(monitor, spans, extra_warm_up))


def loaders(
    monitor: Monitor, spans: Mapping[str, DayRange], extra_warm_up: int = 0
) -> Iterator[tuple[str, Callable[[], CheckInputs]]]:
    """As `gather`, for a caller that goes on when one table fails."""
    everyone = [monitor.config.table(name) for name in spans]
    batches = [everyone[start : start + TABLES_PER_READ] for start in range(0, len(everyone), TABLES_PER_READ)]
    for batch in _one_ahead(partial(_read, monitor, spans, extra_warm_up), batches):
        yield from batch.items()


def _read(monitor: Monitor, spans: Mapping[str, DayRange], extra_warm_up: int, tables: list[Table]) -> Loaders:
    config, history, now = monitor.config, monitor.history, monitor.now()
    spans = {table.name: replace(spans[table.name], period=table.step) for table in tables}
    names = {name for table in tables for name in (table.name, *(pair.source for pair in table.compares))}
    known = history.read(FACTS, sorted(names))
    panels: dict[str, DayRange] = {}
    references: dict[str, DayRange] = {}
    states = {table.name: known.state(table) for table in tables}
    alert_states = {table.name: state_of(known, table) for table in tables}
    for table in tables:
        alert_state, state, span = alert_states[table.name], states[table.name], spans[table.name]
        excluded = [days for ranges in alert_state.excluded.values() for days in ranges]
        days = panels[table.name] = with_warm_up(span, max(warm_up(table), extra_warm_up), excluded)
        since = alert_state.checkpoint.since if alert_state.checkpoint else None
        first_day = state.first_day if state else None
        older = [
            x
            for x in reference_days(since, first_day, known.of(Label, table.name), table.step).values()
            if x.first < days.first
        ]
        references |= {table.name: older[-1]} if older else {}
    wanted = dict(panels)
    for table in tables:
        for pair in table.compares:
            both = panels[table.name], wanted.get(pair.source, panels[table.name])
            wanted[pair.source] = DayRange(min(each.first for each in both), max(each.whole_days.last for each in both))
    records, earlier = history.read_spans([DayProfile, Reading], wanted), history.read_spans([DayProfile], references)

    def panel(table: Table, days: DayRange, among: Records = records) -> Panel:
        return Panel(table, among.profiles(table), days)

    def inputs(table: Table) -> CheckInputs:
        table, name = known.bound(table), table.name
        days, own = panels[name], panel(table, panels[name])
        sources = [known.bound(config.table(pair.source)) for pair in table.compares]
        found = CheckInputs(
            table.model_copy(update={"column_names": frozenset(map(fold, own.columns))}),
            spans[name],
            table.last_due_day(now),
            own,
            known.of(Label, name),
            records.of(Reading, name),
            states[name],
            {source.name: partner_panel(source, records.profiles(source), days) for source in sources},
            reference=panel(table, references[name], earlier) if name in references else None,
        )
        return with_alert_state(found, alert_states[name], now)

    return {table.name: partial(inputs, table) for table in tables}


def _one_ahead(read: Callable[[list[Table]], Loaders], batches: list[list[Table]]) -> Iterator[Loaders]:
    """The database fetches the next batch while this one is judged."""
    with ThreadPoolExecutor(1) as pool:
        waiting = [pool.submit(read, batch) for batch in batches[:1]]
        for batch in batches[1:]:
            waiting.append(pool.submit(read, batch))
            yield waiting.pop(0).result()
    yield from (last.result() for last in waiting)


def judge(monitor: Monitor, table: str, days: DayRange) -> Evaluation:
    return evaluate(next(gather(monitor, {table: days})))


def latest_day(monitor: Monitor, table: Table, state: TableState | None) -> date:
    """The day that a view of the table ends on by default: the latest that is stored."""
    table = bound(table, state)
    if not table.profile:
        return local_day(monitor.now(), table.zone)
    latest = table.last_whole_day(monitor.now())
    return min(state.last_day, latest) if state and state.definition == table.definition and state.last_day else latest


def window(
    monitor: Monitor, tables: Sequence[Table], first: date | None = None, last: date | None = None
) -> dict[str, DayRange]:
    """--from and --to for each table; by default the last 90 days that are stored."""
    states = monitor.history.read([TableState], [table.name for table in tables])
    spans = {}
    for table in tables:
        end = last or max(latest_day(monitor, table, states.one(TableState, table.name)), first or date.min)
        spans[table.name] = within_limit(
            DayRange(first, end, table.step) if first else DayRange.ending(end, BACKTEST_DAYS, table.step)
        )
    return spans


@dataclass(frozen=True)
class Replay:
    """One table's backtest."""

    table: str
    days: DayRange
    judged_days: int
    learning_days: int
    findings: list[Verdict]
    errors: list[Verdict]  # of the last day that was judged
    problem: str | None = None  # why there was nothing to replay
    settled: list[Verdict] = field(default_factory=list)  # the first finding of each change that became the baseline
    notices: list[Verdict] = field(default_factory=list)
    earlier_errors: list[Verdict] = field(default_factory=list)

    @property
    def alert_days(self) -> list[date]:
        return sorted({finding.day for finding in self.findings})


def backtest(
    monitor: Monitor, names: Sequence[str] | None = None, first: date | None = None, last: date | None = None
) -> list[Replay]:
    """Replay every check over the stored history."""
    replays = replay(monitor, names, first, last)
    if all(each.problem for each in replays) and len(replays) > 1:
        raise HistoryError("No table has days stored for this window. Run `healthlib profile` first.")
    return replays


def replay(
    monitor: Monitor, names: Sequence[str] | None, first: date | None = None, last: date | None = None
) -> list[Replay]:
    spans = window(monitor, monitor.config.select(names), first, last)
    return [replay_of(evaluate(inputs)) for inputs in gather(monitor, spans)]


def replay_of(evaluation: Evaluation) -> Replay:
    inputs = evaluation.inputs
    judged = [day for day in inputs.days if evaluation.status(day)]
    due = [day for day in judged if day <= inputs.due]
    problem = None
    if not judged and inputs.table.profile:
        problem = f"Nothing is stored for {inputs.days} under its present settings. Run `healthlib profile` first."
    errors = evaluation.errors(due[-1]) if due else []
    earlier = [error for error in evaluation.errors() if due and error.day < due[-1]]
    learning = sum(evaluation.status(day) is Status.LEARNING for day in judged)
    findings, settled = evaluation.findings(), settled_changes(evaluation)
    return Replay(
        inputs.table.name,
        inputs.days,
        len(judged),
        learning,
        findings,
        errors,
        problem,
        settled,
        evaluation.notices(),
        earlier,
    )
