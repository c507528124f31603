"""Load what is known of tables, and judge it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date

from healthlib.checks.evaluation import Evaluation, evaluate
from healthlib.checks.evidence import Evidence, warm_up, with_warm_up
from healthlib.checks.panel import Panel
from healthlib.config import Table
from healthlib.days import DayRange, local_day
from healthlib.errors import HistoryError
from healthlib.history import Records
from healthlib.model import DayProfile, Label, Reading, Status, TableState, Verdict
from healthlib.monitor.context import Monitor
from healthlib.monitor.schedule import BACKTEST_DAYS, within_limit

TABLES_PER_READ = 25


def gather(monitor: Monitor, spans: Mapping[str, DayRange], extra_warm_up: int = 0) -> Iterator[Evidence]:
    """The evidence for judging each named table on its days. It reads the history only."""
    config, now = monitor.config, monitor.now()
    everyone = [config.table(name) for name in spans]
    panels = {each.name: with_warm_up(spans[each.name], max(warm_up(each), extra_warm_up)) for each in everyone}
    batches = [everyone[start : start + TABLES_PER_READ] for start in range(0, len(everyone), TABLES_PER_READ)]

    def read(tables: list[Table]) -> Records:
        wanted = {table.name: panels[table.name] for table in tables}
        for table in tables:
            for pair in table.compares:
                both = panels[table.name], wanted.get(pair.source, panels[table.name])
                wanted[pair.source] = DayRange(min(each.first for each in both), max(each.last for each in both))
        return monitor.history.read_spans([DayProfile, Label, Reading, TableState], wanted)

    for tables, records in zip(batches, _one_ahead(read, batches), strict=True):
        for table in tables:
            days = panels[table.name]
            partners = [config.table(pair.source) for pair in table.compares]
            yield Evidence(
                table,
                spans[table.name],
                table.last_due_day(now),
                Panel(table, records.profiles(table), days),
                records.of(Label, table.name),
                records.of(Reading, table.name),
                records.state(table),
                {each.name: Panel(each, records.profiles(each), days) for each in partners},
            )


def _one_ahead(read: Callable[[list[Table]], Records], batches: list[list[Table]]) -> Iterator[Records]:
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
        spans[table.name] = within_limit(DayRange(first, end) if first else DayRange.ending(end, BACKTEST_DAYS))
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

    @property
    def alert_days(self) -> list[date]:
        return sorted({finding.day for finding in self.findings})


def backtest(
    monitor: Monitor, names: Sequence[str] | None = None, first: date | None = None, last: date | None = None
) -> list[Replay]:
    """Replay every check over the stored history."""
    replays = []
    for evidence in gather(monitor, window(monitor, monitor.config.select(names), first, last)):
        evaluation, name = evaluate(evidence), evidence.table.name
        judged = [day for day in evidence.days if evaluation.status(day)]
        due = [day for day in judged if day <= evidence.due]
        problem = None
        if not judged and evidence.table.profile:
            problem = (
                f"Nothing is stored for {evidence.days} under its present settings. Run `healthlib profile` first."
            )
        errors = evaluation.errors(due[-1]) if due else []
        learning = sum(evaluation.status(day) is Status.LEARNING for day in judged)
        replays.append(Replay(name, evidence.days, len(judged), learning, evaluation.findings(), errors, problem))
    if all(replay.problem for replay in replays) and len(replays) > 1:
        raise HistoryError("No table has days stored for this window. Run `healthlib profile` first.")
    return replays
