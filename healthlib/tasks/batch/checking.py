"""Judge a table as it would be once a batch is published. It stores and sends nothing."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from statistics import median

from healthlib import phrases
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.ranking import distinct
from healthlib.config import match_name
from healthlib.config.resolved import RECENT_DAYS
from healthlib.errors import ConfigError, HistoryError
from healthlib.incidents.resuming import first_watched
from healthlib.incidents.state import FACTS, AlertState, state_of
from healthlib.model.days import DAY, DayRange, listed, local_day, runs
from healthlib.model.profiles import DayProfile
from healthlib.model.reasons import Reason
from healthlib.model.tables import Inventory, Remembered
from healthlib.model.verdicts import Status, Verdict
from healthlib.profiling.profiler import Profiler
from healthlib.profiling.readings import with_private
from healthlib.sources import connect
from healthlib.tasks.batch import comparing, queries, reading
from healthlib.tasks.batch.joining import Joining, joining, main_days
from healthlib.tasks.batch.judging import Outlook
from healthlib.tasks.batch.published import Published, opened
from healthlib.tasks.batch.report import BatchReport
from healthlib.tasks.context import Monitor
from healthlib.tasks.judging import gather
from healthlib.tasks.measure.references import read_references
from healthlib.tasks.measure.schedule import BACKTEST_DAYS, MAX_DAYS

AHEAD = 32 * DAY  # some tables have rows of days to come
STRAY_SHARE = 0.01


def check(
    monitor: Monitor,
    where: str,
    like: str,
    table: str | None = None,
    partial: bool | None = None,
    date_format: str | None = None,
    rebuild: bool | None = None,
) -> BatchReport:
    """With `partial` no day need be whole, and with False even today must. `rebuild` says if it is the whole table."""
    if partial and rebuild:
        raise ConfigError("A rebuild is the whole table, so it cannot be partial. Leave out --partial or --rebuild.")
    name, now, budget = monitor.config.table(like).name, monitor.now(), monitor.budget()
    known = monitor.history.read([*FACTS, Inventory, Remembered], [name])
    watched = known.bound(monitor.config.table(like))
    if not watched.profile:
        raise ConfigError(f"{name} is not profiled, so it has no history to judge a batch by.")
    batch = reading.batch_table(watched, where, table, monitor.config)
    batch = batch.model_copy(update={"date_format": date_format or batch.date_format})
    inventory = known.one(Inventory, name, watched.definition)
    with connect(batch, budget) as source:
        profiler = Profiler(source)
        with opened(watched, inventory, known.one(Remembered, name), budget, now) as published:
            run = _Run(monitor, profiler, published, inventory, partial, False if partial else rebuild)
            return run.report(state_of(known, watched))


@dataclass
class _Run:
    monitor: Monitor
    profiler: Profiler  # of the batch
    published: Published
    inventory: Inventory | None
    partial: bool | None
    rebuild: bool | None

    def __post_init__(self) -> None:
        self.table, self.now = self.published.table, self.published.now
        self.today = self.table.step.start(local_day(self.now, self.table.zone))
        rows = reading.rows_by_day(self.profiler.source, self.profiler.relation)
        self.total = rows.total()
        if not self.table.time_column:
            rows = +Counter[date | None]({self.today: self.total})
        self.rows = self._on_likely_days(rows)

    def report(self, alert_state: AlertState) -> BatchReport:
        table, source = self.table, self.profiler.source
        verdicts = [*self._unread_files(), *self._strays()]
        if not self.rows:
            return self._report(verdicts or [self._verdict(Status.ALERT, "row_count", Reason.of("empty_batch"), 0)])
        days = self._days()
        parts = {day for day in days if self._is_part(day)}
        whole = {day for day in self.rows if day in days and day not in parts}
        inputs = self.published.completed(self._stored(days, alert_state), whole)
        published = {profile.day: profile for profile in inputs.panel.profiles if profile}
        batch = self._measured(days, list(published.values()))
        had = self._published_rows(published, whole)
        main = [day for day in main_days(self.rows, had) if day in days]
        how = joining(table, {day: batch[day] for day in whole}, published, had, main, self.rebuild)

        source.table = with_private(source.table, [*published.values(), *batch.values()])
        answers, not_run = self._queries(days, parts | how.extended)
        outlook = Outlook(inputs, batch, read_references(source, (), days, self.now), how, parts)
        going = comparing.kept_days(had, self.rows) if how.is_rebuild else {day: had[day] for day in how.replaced}
        if table.auto and (going or how.replaced):
            replacing = {day: batch[day] for day in how.replaced}
            verdicts += comparing.damage_done(outlook.before, replacing, going, self.rows, alert_state.bad_days)
        verdicts += [*self._unknown_names(inputs), *answers, *outlook.verdicts()]

        is_compared = table.auto and bool(how.replaced)
        is_learning = not is_compared and outlook.unjudged.issuperset(main)
        is_learning &= table.auto or not answers
        notes = [*self._notes(days, parts, how, outlook.unjudged - how.replaced, is_learning), *not_run]
        report = self._report(verdicts)
        return replace(report, days=list(days), partial_days=sorted(parts), notes=notes, is_learning=is_learning)

    def _on_likely_days(self, rows: Counter[date | None]) -> dict[date, int]:
        """Without rows that have no time, that lie before the table begins, or too far ahead."""
        counted, tomorrow = self.published.rows, self.today + self.table.step
        later = self.inventory.later_rows if self.inventory else sum(n for day, n in counted.items() if day > tomorrow)
        # Two periods' rows are more than the one in progress can hold.
        looks_ahead = not counted or later > 2 * median(counted.values())
        is_early = 2 * sum(count for day, count in rows.items() if day and day > tomorrow) > rows.total()
        first = min([*counted, *(self.inventory.rows if self.inventory else ())], default=date.min)
        last = tomorrow if is_early and not looks_ahead else self.today + AHEAD
        return {day: count for day, count in rows.items() if day and first <= day <= last}

    def _strays(self) -> Iterator[Verdict]:
        """A finding if many more of the batch's rows than of the table's lie on no likely day."""
        stray, undated = self.total - sum(self.rows.values()), self.published.counts.undated_rows
        if undated is None:
            undated = (self.inventory and self.inventory.undated_rows) or 0
        usual = undated / max(sum(self.published.rows.values()), 1)
        if stray and (not self.rows or stray / self.total > max(STRAY_SHARE, 2 * usual)):
            reason = Reason.of("stray_rows", time_column=self.table.time_column)
            yield self._verdict(Status.ALERT, "undated_rows", reason, stray)

    def _unread_files(self) -> Iterator[Verdict]:
        for fault in (*self.profiler.relation.faults.values(), *self.profiler.source.cut_short()):
            yield self._verdict(Status.ERROR, "source", Reason.text(fault))

    def _unknown_names(self, inputs: CheckInputs) -> Iterator[Verdict]:
        """A setting that names no column checks nothing. A column that only the batch lacks is a finding instead."""
        for name, message in self.profiler.unknown_names.items():
            if not match_name(name, inputs.panel.columns):
                yield self._verdict(Status.ERROR, "source", Reason.text(message))

    def _days(self) -> DayRange:
        """The batch's latest days, and all earlier ones that it has more than late rows for, unless each is billed."""
        step, last = self.table.step, max(self.rows)
        is_billed = self.table.engine.metered or self.profiler.source.metered
        main = () if is_billed else main_days(self.rows, self.published.rows)
        recent = (day for day in self.rows if step.between(day, last) < BACKTEST_DAYS)
        return DayRange(min([*recent, *(day for day in main if (last - day).days < MAX_DAYS)]), last, step)

    def _stored(self, days: DayRange, alert_state: AlertState) -> CheckInputs:
        """Where no run has said which days are bad, the weeks before the batch are judged too, as a first run would."""
        if alert_state.checkpoint:
            return next(gather(self.monitor, {self.table.name: days}))
        since = first_watched(self.table, days.last)
        inputs = next(gather(self.monitor, {self.table.name: replace(days, first=min(days.first, since))}))
        return replace(inputs, watched_since=since)

    def _is_part(self, day: date) -> bool:
        if self.partial is not None or not self.table.time_column:
            return bool(self.partial)
        return day + self.table.step + DAY * self.table.settle_days > local_day(self.now, self.table.zone)

    def _published_rows(self, published: dict[date, DayProfile], whole: set[date]) -> dict[date, int]:
        """Of the table's days that are over."""
        rows = {day: count for day, count in self.published.rows.items() if day < self.today}
        rows |= {day: published[day].row_count for day in whole if day in published}
        return {day: count for day, count in rows.items() if count}

    def _measured(self, days: DayRange, published: list[DayProfile]) -> dict[date, DayProfile]:
        table, profiler = self.table, self.profiler
        if not (latest := next((profile for profile in reversed(published) if profile.row_count), None)):
            problem = self.published.problem or "It has no rows there, and none in its history."
            raise HistoryError(f"There is nothing of {table.name} up to {days.last} to judge the batch by. {problem}")
        usual = {column.name: column for column in latest.columns}
        profiler.relation = reading.as_published(profiler.source, profiler.relation, usual)
        profiles = profiler.measure(days, self.now, published[-BACKTEST_DAYS:]).profiles
        return {profile.day: reading.as_stored(profile, table, latest) for profile in profiles}

    def _queries(self, days: DayRange, parts: set[date]) -> tuple[list[Verdict], list[str]]:
        """The answers of the SQL checks, and a note on each that the batch cannot answer."""
        source, verdicts, notes = self.profiler.source, list[Verdict](), []
        filled = [day for day in days if day in self.rows]
        whole = [day for day in filled[-RECENT_DAYS:] if day not in parts]
        for check in (check for check in self.table.checks if check.sql):
            if query := queries.for_batch(check, self.table, source, self.profiler.relation, bool(whole)):
                asked = filled if queries.holds_of_a_part(check) else whole
                verdicts += queries.query_verdicts(source, query, asked, self.now)
            else:
                notes.append(f"The check '{check.title}' was not run, as it needs more than the batch.")
        return verdicts, notes

    def _notes(
        self, days: DayRange, parts: set[date], how: Joining, unjudged: set[date], is_learning: bool
    ) -> Iterator[str]:
        table, relation = self.table, self.profiler.relation

        def named(some: set[date]) -> str:
            return listed(runs(some, table.step))

        yield from (note for note in relation.notes if note not in relation.faults.values())
        if self.published.problem:
            yield f"{table.name} could not be read, so its history stands for it. {self.published.problem}"
        if how.is_rebuild and table.time_column:
            hint = " If it replaces only its own days, pass --no-rebuild." if self.rebuild is None else ""
            yield f"Taken as a rebuild of the whole table.{hint}"
        elif how.replaced and table.time_column:
            yield f"Taken to replace the table's rows of {named(how.replaced)}."
        if how.extended:
            yield f"Taken to add to the table's rows of {named(how.extended)}."
        if parts:
            yield f"Judged as a part, so too few rows are no finding: {named(parts)}."
        if older := sum(count for day, count in self.rows.items() if day < days.first):
            yield f"{phrases.plural(older, 'row')} from before {days.first} had no check of their values."
        if is_learning and not table.auto:
            yield f"Nothing judged it: {table.name} has auto = false, and no written check applied."
        elif is_learning or (unjudged and table.auto):
            yield f"{table.name} has too little history to judge {named(unjudged)}."

    def _verdict(self, status: Status, metric: str, reason: Reason, value: int | None = None) -> Verdict:
        about = self.table.name, max(self.rows, default=self.today), None, metric
        return Verdict(*about, "table", status, reason, value, harm=status is Status.ALERT)

    def _report(self, verdicts: list[Verdict]) -> BatchReport:
        findings = distinct(verdict for verdict in verdicts if verdict.status is Status.ALERT)
        errors = {verdict.message: verdict for verdict in verdicts if verdict.status is Status.ERROR}
        return BatchReport(self.table.name, self.total, findings=findings, errors=list(errors.values()))
