"""Judge a batch by the history and the checks of the table that it will join. It stores and sends nothing."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import date
from statistics import median

from healthlib import phrases
from healthlib.checks.evaluation import Evaluation, evaluate
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Panel
from healthlib.checks.partial import holds_of_a_part, partial_days
from healthlib.checks.ranking import distinct
from healthlib.checks.rules.queries import with_private
from healthlib.checks.rules.references import reference_key
from healthlib.config import Table
from healthlib.errors import ConfigError, HistoryError
from healthlib.history import Records
from healthlib.model.days import DAY, DayRange, local_day
from healthlib.model.profiles import DayProfile, Reading
from healthlib.model.tables import Inventory, TableState
from healthlib.model.verdicts import Status, Verdict
from healthlib.profiling.profiler import Profiler
from healthlib.sources import connect
from healthlib.tasks.batch import queries, reading
from healthlib.tasks.context import Monitor
from healthlib.tasks.judging import gather
from healthlib.tasks.measure.references import read_references
from healthlib.tasks.measure.schedule import BACKTEST_DAYS, RECENT_DAYS

AHEAD = 32 * DAY  # some tables have rows of days to come
STRAY_SHARE = 0.01


@dataclass(frozen=True)
class BatchReport:
    """It is true if the batch may be published."""

    table: str
    rows: int
    days: list[date] = field(default_factory=list)  # that were judged
    partial_days: list[date] = field(default_factory=list)
    findings: list[Verdict] = field(default_factory=list)
    errors: list[Verdict] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was not judged
    is_learning: bool = False

    @property
    def exit_code(self) -> int:
        return 2 if self.errors else int(any(not each.warn_only for each in self.findings))

    @property
    def status(self) -> Status:
        return (Status.LEARNING if self.is_learning else Status.OK, Status.ALERT, Status.ERROR)[self.exit_code]

    def __bool__(self) -> bool:
        return not self.exit_code

    def __str__(self) -> str:
        days = sorted({*self.days[:1], *self.days[-1:]})
        title = f"{self.status.upper()}: {phrases.plural(self.rows, 'row')} for {self.table}"
        lines = [
            f"- {f'{each.day}: ' * (len(days) > 1)}{each.message}{' [warning]' * each.warn_only}"
            for each in (*self.errors, *self.findings)
        ]
        shown = [*lines[:20], *[f"  and {len(lines) - 20} more"] * (len(lines) > 20)]
        return "\n".join([", ".join(filter(None, [title, " to ".join(map(str, days))])), *shown, *self.notes])


def check(
    monitor: Monitor,
    where: str,
    like: str,
    table: str | None = None,
    partial: bool | None = None,
    date_format: str | None = None,
) -> BatchReport:
    """`partial` says whether the batch is only a part of its days. By default its times tell."""
    now, known = monitor.now(), monitor.history.read([TableState, Inventory], [monitor.config.table(like).name])
    watched = known.bound(monitor.config.table(like))
    if not watched.profile:
        raise ConfigError(f"{watched.name} is not profiled, so it has no history to judge a batch by.")
    batch = reading.batch_table(watched, where, table, monitor.config)
    batch = batch.model_copy(update={"date_format": date_format or batch.date_format})
    today = watched.step.start(local_day(now, watched.zone))
    with connect(batch, monitor.budget()) as source:
        profiler = Profiler(source)
        rows = reading.rows_by_day(source, profiler.relation)
        rows = rows if watched.time_column else +Counter[date | None]({today: rows.total()})
        days, strays = _days(rows, watched, known, today)
        if not days:
            return BatchReport(watched.name, rows.total(), findings=[strays or _finding(watched, today, "no rows")])
        inputs = next(gather(monitor, {watched.name: days}))
        stored = [each for each in inputs.panel.profiles if each]
        if not (latest := next((each for each in reversed(stored) if each.row_count), None)):
            raise HistoryError(f"{watched.name} has no history before {days.last}. Run `healthlib profile` first.")
        usual = {column.name: column for column in latest.columns}
        profiler.relation = reading.as_published(source, profiler.relation, usual)
        measured = profiler.measure(days, now, stored[-BACKTEST_DAYS:]).profiles
        profiles = [reading.as_stored(each, watched, usual) for each in measured]
        parts = set(days) if partial else set[date]()
        if partial is None and watched.time_column:
            parts = partial_days(profiles, inputs.panel, today)
        notes, verdicts = [*profiler.relation.notes], [*filter(None, [strays])]
        source.table = with_private(batch, [*stored, *profiles])
        for each in (each for each in watched.checks if each.sql):
            if query := queries.for_batch(each, watched, source, profiler.relation, not parts):
                verdicts += queries.query_verdicts(source, query, list(days), now)
            else:
                notes.append(f"The check '{each.title}' was not run, as it needs more than the batch.")
        orphans = read_references(source, (), days, now)
    evaluation = _evaluate(inputs, profiles, orphans)
    verdicts += [each for each in _new(evaluation, inputs) if each.day not in parts or holds_of_a_part(each)]
    is_learning = evaluation.status(max(profiles, key=lambda each: each.row_count).day) is Status.LEARNING
    older = sum(count for day, count in rows.items() if day and day < days.first)
    notes += [f"{phrases.plural(older, 'row')} from before {days.first} had no check."] * bool(older and not strays)
    notes += [f"Judged as part of a {watched.period}, so too few rows are no finding."] * (days.last in parts)
    notes += [f"{watched.name} has too little history for the automatic checks."] * is_learning
    findings, errors = ([x for x in distinct(verdicts) if x.status is each] for each in (Status.ALERT, Status.ERROR))
    return BatchReport(watched.name, rows.total(), list(days), sorted(parts), findings, errors, notes, is_learning)


def _days(
    rows: Counter[date | None], table: Table, known: Records, today: date
) -> tuple[DayRange | None, Verdict | None]:
    """The latest days of the batch, and a finding if many more of its rows than of the table's lie on no likely day."""
    inventories = known.of(Inventory, table.name, table.definition)
    counted = {day: n for each in inventories for day, n in each.rows.items()}
    # Two periods' rows are more than the one in progress can hold.
    looks_ahead = not counted or any(each.later_rows > 2 * median(counted.values()) for each in inventories)
    is_early = 2 * sum(n for day, n in rows.items() if day and day > today + table.step) > rows.total()
    likely = DayRange(min(counted, default=date.min), today + (table.step if is_early and not looks_ahead else AHEAD))
    days = sorted(day for day in rows if day and likely.first <= day <= likely.last)
    stray = rows.total() - sum(rows[day] for day in days)
    usual = state.undated_rows / max(sum(counted.values()), 1) if (state := known.state(table)) else 0
    finding = None
    if stray and (not days or stray / rows.total() > max(STRAY_SHARE, 2 * usual)):
        what = f"{phrases.plural(stray, 'row')} whose {table.time_column} is empty, or far from the table's days"
        finding = _finding(table, days[-1] if days else today, what, "undated_rows", stray)
    recent = [day for day in days if day > days[-1] - table.step * BACKTEST_DAYS]
    return DayRange(recent[0], recent[-1], table.step) if recent else None, finding


def _finding(table: Table, day: date, what: str, metric: str = "row_count", value: int = 0) -> Verdict:
    return Verdict(table.name, day, None, metric, "table", Status.ALERT, f"The batch has {what}.", value, harm=True)


def _evaluate(inputs: CheckInputs, profiles: list[DayProfile], orphans: list[Reading]) -> Evaluation:
    """With the batch in the place of its days, and without what is known of the table as a whole."""
    table = inputs.table.model_copy(update=dict.fromkeys(reading.NOT_OF_A_BATCH) | {"is_stream": False})
    panel = Panel(table, [*filter(None, inputs.panel.profiles), *profiles], inputs.panel.days)
    state = inputs.state and replace(inputs.state, error=None, damage=())
    keys = {reference_key(table, parent) for parent in table.parents}
    readings = [*(each for each in inputs.readings if each.check in keys and each.day not in inputs.days), *orphans]
    return evaluate(
        replace(
            inputs, table=table, panel=panel, due=inputs.days.last, readings=readings, state=state, open_findings=()
        )
    )


def _new(evaluation: Evaluation, published: CheckInputs) -> list[Verdict]:
    """A batch that rebuilds the table brings its old bad days along. They are published already."""
    found = [*evaluation.errors(), *evaluation.findings()]
    recent = published.days.last - published.table.step * (RECENT_DAYS - 1)
    if all(each.day >= recent for each in found):
        return found
    before = evaluate(published)
    known = {(each.day, each.series_key) for each in (*before.errors(), *before.findings()) if each.day < recent}
    return [each for each in found if (each.day, each.series_key) not in known]
