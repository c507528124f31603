"""One table's part of a run: look at it whole, measure the days that need it, and work out what to store."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date

from healthlib import phrases
from healthlib.checks.auto import ageing
from healthlib.checks.whole_table import inventory as whole
from healthlib.checks.whole_table import retention
from healthlib.checks.whole_table.rewrites import rewrites
from healthlib.checks.whole_table.stamps import load_stamps
from healthlib.errors import (
    HealthlibError,
    LimitError,
    QueryError,
    SourceDownError,
    SourceError,
    TooLargeError,
    UnreadableRowsError,
    contained,
)
from healthlib.halving import failing_parts
from healthlib.model.days import DAY, DayRange, listed, runs
from healthlib.model.profiles import DayProfile
from healthlib.model.records import Record
from healthlib.model.tables import Inventory, TableCounts, TableState
from healthlib.profiling.counts import by_period, count_table
from healthlib.profiling.keys import reused_keys
from healthlib.profiling.profiler import Profiler
from healthlib.sources.base import Source
from healthlib.tasks.measure import habits, remeasuring, schedule, unchanged
from healthlib.tasks.measure.identity import earlier_days, identified
from healthlib.tasks.measure.jobs import AFRESH, Job, replanned
from healthlib.tasks.measure.quoting import KEY_DAYS, Quote

MAX_FAILURES = 16  # of ranges in one run, in the search for the days that cannot be read
CHANGES_KEPT = 30 * DAY


@dataclass(frozen=True)
class Measured:
    state: TableState
    profiles: list[DayProfile] = field(default_factory=list)
    others: list[Record] = field(default_factory=list)
    changed: set[date] = field(default_factory=set)  # stored days whose rows are not what they were


def begin(job: Job, source: Source) -> "TableRun":
    """Look at the table as a whole, which shows the days that need reading."""
    source.remembered, source.now = job.inventory.remembered if job.inventory else {}, job.now
    profiler = Profiler(source)
    counts, failures = TableCounts(), dict[str, str]()
    if job.table.time_column:
        relation, resume_at = profiler.relation, job.inventory.resume_at if job.inventory else None
        with contained(failures, "table"):
            relation = replace(relation, stamps=load_stamps(job.table, job.earlier))
            counts = by_period(count_table(source, relation, job.now, resume_at), job.table.step)
    state = job.state if source.planning else identified(job, job.state, profiler, counts)
    if job.table.until and job.inventory and job.inventory.latest == job.table.last_period:
        state = replace(state, resumed_after=job.table.until) if whole.has_resumed(job.inventory, counts) else state
    if (state.definition, state.resumed_after) != (job.state.definition, job.state.resumed_after):
        job = replanned(job, state)
        source.table = profiler.table = job.table
    else:
        job = replace(job, state=state)
    return TableRun(job, profiler, counts, failures)


def _lost_its_repeats(old: DayProfile, new: DayProfile) -> bool:
    """And no other rows."""
    had, has = (each.metrics.get("repeated_rows", 0) for each in (old, new))
    is_cleaner = has * old.row_count < had * new.row_count / 2
    return is_cleaner and new.row_count - has >= (1 - whole.TABLE_LOSS) * (old.row_count - had)


class TableRun:
    def __init__(self, job: Job, profiler: Profiler, counts: TableCounts, failures: dict[str, str]) -> None:
        self.job, self.table, self.profiler, self.counts, self.source = (
            job,
            job.table,
            profiler,
            counts,
            profiler.source,
        )
        self.failures = failures  # of healthlib's own, by check
        self.quote = Quote(profiler, job.wanted)
        self.latest, self.due = job.table.last_whole_day(job.now), job.table.last_due_day(job.now)
        self.before = whole.accept(job.last_inventory, job.accepted.intersection(job.state.damage))
        self.known_bad = set(job.alert_state.bad_days if job.alert_state else ())
        self.settling: dict[str, int] = {}
        self.undated = counts.undated_rows
        self.failure: HealthlibError | None = None  # of days that were left for later
        self.backlog = {day for days in job.state.backlog for day in days}
        self.changed = remeasuring.changed_days(job, self.before, counts) if job.inventory else set()
        relation = profiler.relation
        self.version = self.source.version(f"SELECT 1 FROM {relation.sql} WHERE {relation.where or 'TRUE'}")
        self.is_still = bool(self.version) and self.version == self.before.version
        self.blind = {day for day in job.wanted if not (self.source.knows_changes and day in counts.checksums)}
        # A whole table's present must not replace what it was on an earlier day.
        self.is_idle = job.is_paid_for or (
            not self.table.time_column and (job.state.last_day or date.min) > max(job.wanted)
        )
        self.spared = {} if self.is_idle else self._spared()
        # The most urgent first.
        self.unread = [] if self.is_idle else sorted(job.wanted - self.spared.keys(), reverse=True)
        if self.table.time_column and not job.asked:
            again = remeasuring.days_to_recheck(job, self.before, counts, self.changed, self.source.metered)
            is_seen = self.is_still and not self.before.has_moved
            self.unread += sorted(again & self.changed if is_seen else again, reverse=True)

    def run(
        self,
        progress: Callable[[int, int], None] | None,
        granted: Collection[date] | None = None,
        reach: date | None = None,
    ) -> Measured:
        """Days that are not `granted` are left for later runs, unless they are before `reach`."""
        job, state, changed = self.job, self.job.state, self.changed
        if self.is_idle:
            return Measured(state)
        read = self._profiles([day for day in self.unread if granted is None or day in granted], progress)
        profiles = sorted([*self.spared.values(), *read], key=lambda each: each.day)
        with contained(self.failures, "key"):
            profiles = self._with_reused_keys(profiles, read)
        done = {each.day for each in profiles}
        left = {day for day in job.wanted if day >= (reach or date.min)}.union(self.backlog) - done
        if self.undated is None:
            self.undated = state.undated_rows
        old = {day: self._as_last_seen(each) for day, each in self._stored([each.day for each in profiles]).items()}
        new = {each.day: each for each in profiles if each.row_count or not old.get(each.day, each).row_count}
        altered = {day for day in new.keys() & old.keys() if remeasuring.differs(old[day], new[day], day in changed)}
        learnt = state.ageing
        with contained(self.failures, "auto"):
            learnt = habits.learn_ageing(job, old, new, altered)
        learnt = None if left and not state.ageing else learnt  # a first guess needs all the days
        self.settling = learnt.ages if learnt else {}
        inventory = self.before
        with contained(self.failures, "table"):
            inventory = self._inventory(profiles, old, changed)
        filled = [each.day for each in profiles if each.row_count]
        first_day = min([*filled, *filter(None, [state.first_day])], default=None)
        kept, blank = self._worth_storing(profiles, old, inventory, first_day)
        new = {each.day: remeasuring.carried_over(job, each, old.get(each.day)) for each in kept}
        altered &= new.keys()
        with contained(self.failures, "auto"):
            new = habits.with_looks(job, old, new, altered)
        kept = list(new.values())
        with contained(self.failures, "table"):
            kept, inventory = self._compared(kept, old, altered, inventory)
        if "table" in self.failures:  # past days stay as they were, so that a later run can still compare them
            settled = {day for day in altered if day < self.due and old[day].row_count}
            kept, altered, inventory = (
                [each for each in kept if each.day not in settled],
                altered - settled,
                self.before,
            )
        dropped = sum(not each.row_count and bool(old.get(each.day, each).row_count) for each in profiles)
        notes = []
        if dropped:
            notes.append(f"{phrases.plural(dropped, 'stored day')} that the source no longer has were kept.")
        if after := self.table.resumed_after:
            notes.append(f"Rows have arrived after {after}, so it is watched again. Remove until from its settings.")
        notes += self._about_unread(left, reach)
        inventory = replace(self._with_version(inventory), remembered=dict(self.source.remembered))
        others: list[Record] = [inventory] if self.table.time_column and inventory != job.inventory else []
        if state.last_day is None and first_day:
            others += earlier_days(job, state, DayRange(date.min, min(filled, default=first_day) - DAY))
        recent = {day: at for day, at in state.changed.items() if job.now - at < CHANGES_KEPT}
        last = DayRange(max(job.wanted), max(job.wanted), self.table.step)
        state = replace(
            state,
            scope=state.scope or self.table.scope if job.asked else self.table.scope,
            first_day=first_day,
            last_day=max([*(each.day for each in kept), *filter(None, [state.last_day])], default=None),
            blank=blank,
            backlog=tuple(runs(left, self.table.step)),
            reach=reach,
            undated_rows=self.undated or 0,
            notes=(*self.profiler.relation.notes, *notes),
            sql=";\n\n".join(self.quote.statements(last)) if read else state.sql,
            error=self.profiler.relation.faults.get(None)
            or " ".join(self.profiler.unknown_names.values())
            or (None if left else self._never_filled(first_day)),
            damage=whole.damage_in(inventory, set(state.damage) - job.accepted, self.due),
            changed=recent | dict.fromkeys(altered | (self.backlog & done), job.now),
            ageing=learnt,
        )
        with contained(self.failures, "auto"):
            days = old | {each.day: each for each in kept}
            state = habits.learn_timing(job, state, self.profiler, days, self.is_still)
        return Measured(replace(state, failures=self.failures), kept, others, altered)

    def _spared(self) -> dict[date, DayProfile]:
        """The wanted days that are not read, as they have not changed, or have been paid for today."""
        job, before = self.job, self.before
        if not unchanged.may_spare(job):
            return {}
        days = unchanged.days_as_they_were(job, self.counts) if self.source.knows_changes else set()
        is_paid_for = self.source.metered and before.read_on == job.today
        if self.is_still and (is_paid_for or not before.has_moved):
            days |= job.wanted - self.changed
        elif is_paid_for:
            days |= self.blind - self.changed - unchanged.days_in_doubt(job)
        if not (days := days - self.backlog):
            return {}
        found = unchanged.as_if_measured(job, self.profiler, days, self._stored(sorted(days)))
        coming = (day for day in job.wanted - found.keys() - self.backlog if not unchanged.is_empty(self.counts, day))
        return {} if any(coming) and unchanged.may_gain_a_category(job.earlier) else found

    def _with_version(self, inventory: Inventory) -> Inventory:
        if self.job.asked or not self.source.metered:
            return inventory
        is_read = self.blind.isdisjoint(self.spared)
        has_moved = not is_read and (self.before.has_moved or not self.is_still)
        read_on = self.job.today if is_read and self.blind else self.before.read_on
        return replace(inventory, version=self.version, read_on=read_on, has_moved=has_moved)

    def _about_unread(self, left: set[date], reach: date | None) -> Iterator[str]:
        if left:
            why = str(self.failure or "They did not fit within max_bytes, and the next runs catch up.")
            yield f"Not measured yet: {listed(runs(left, self.table.step))}. {why}"
        if reach and reach != self.job.state.reach:
            yield f"Its history begins on {reach}, to keep the bill small. `healthlib profile --from` goes further."

    def _profiles(self, days: Collection[date], progress: Callable[[int, int], None] | None) -> list[DayProfile]:
        """The newest first. Where they are paid for, days that fail cost only themselves."""
        profiles: list[DayProfile] = []
        may_go_on, failures = self.source.metered and not self.job.asked, 0

        def measure(span: DayRange) -> None:
            measurement = self.profiler.measure(span, self.job.now, self.job.earlier, progress)
            profiles.extend(profile for profile in measurement.profiles if profile.day in days)
            if self.undated is None:
                self.undated = measurement.undated_rows

        def halve(span: DayRange, error: HealthlibError) -> list[DayRange]:
            nonlocal failures
            failures, self.failure = failures + 1, error
            may_help = isinstance(error, LimitError | TooLargeError | UnreadableRowsError)
            if may_go_on and may_help and len(span) > 1 and failures < MAX_FAILURES:
                return [half for half in reversed(span.halves) if any(day in half for day in days)]
            return []

        for span in reversed(self.quote.ranges(days)):
            for failed, error in failing_parts(span, measure, (LimitError, SourceError), halve):
                if not may_go_on or isinstance(error, SourceDownError) or failed.last >= self.due:
                    raise error
        return profiles

    def _with_reused_keys(self, profiles: list[DayProfile], read: list[DayProfile]) -> list[DayProfile]:
        wanted, filled = self.job.wanted, [each.day for each in read if each.row_count]
        if self.source.metered:
            told, searched = self.quote.key_days(filled)
        elif filled or self.changed or any(unchanged.is_empty(self.counts, day) for day in self.before.rows):
            told = searched = set([each.day for each in profiles if each.row_count and each.day in wanted][-KEY_DAYS:])
        else:
            return profiles
        reused: dict[date, int] = {}
        with suppress(QueryError):  # the key's own column reports why
            reused = reused_keys(self.source, self.profiler.relation, searched)
        return [
            replace(each, metrics=each.metrics | {"reused_keys": reused[each.day]})
            if each.row_count and each.day in told and each.day in reused
            else each
            for each in profiles
        ]

    def _stored(self, days: list[date]) -> dict[date, DayProfile]:
        """The records that these days replace, with others around them that show what is usual."""
        job, stored = self.job, self.job.earlier
        first = min(schedule.usual_window(self.table, job.now).first, days[0])
        read = {each.day for each in stored}
        if any(day not in read and (day in job.stored or day <= (job.state.last_day or date.min)) for day in days):
            stored = job.history.profiles(self.table, DayRange(first, self.latest))
        return {each.day: each for each in stored}

    def _as_last_seen(self, stored: DayProfile) -> DayProfile:
        """A day is not measured again while its checksum stays the same, so it looked like this at the last run."""
        last_run = self.job.last_run
        if last_run and stored.measured_at < last_run <= self.job.now and self.before.checksums.get(stored.day):
            return replace(stored, measured_at=last_run, seen_at=stored.since)
        return stored

    def _inventory(self, profiles: list[DayProfile], old: dict[date, DayProfile], changed: set[date]) -> Inventory:
        """A day that was just measured has been counted too, whatever else the source can tell."""
        if not self.table.time_column:
            return self.before
        counts, measured = self.counts, {each.day: each.row_count for each in profiles}
        seen = replace(
            counts,
            rows={day: count for day, count in (counts.rows | measured).items() if count},
            covered=(*counts.covered, *runs(measured, self.table.step)),
        )
        changing = {day for day, each in old.items() if day > self.due or self._was_young(each, None)}
        changing |= {each.day for each in profiles if each.day in old and _lost_its_repeats(old[each.day], each)}
        inventory = whole.update(self.before, seen, self.latest, changing)
        # An empty checksum marks a day that has changed and is still to be measured again.
        # A day that has none takes the present one, unless it was measured while rows could still come.
        recent = schedule.recent_days(self.table, self.job.now, self.job.state)
        checksums = {day: each for day, each in counts.checksums.items() if day not in recent}
        checksums |= inventory.checksums | dict.fromkeys(changed, "")
        checksums = {day: each for day, each in checksums.items() if day not in measured}
        checksums |= {day: each for day, each in counts.checksums.items() if day in measured}
        first = self.job.state.first_day or min(measured)
        return replace(
            inventory, checksums={day: x for day, x in checksums.items() if first <= day <= inventory.latest}
        )

    def _was_young(self, old: DayProfile, column: str | None) -> bool:
        return self.table.age(old.day, old.measured_at) < self.settling.get(column or "", 0)

    def _worth_storing(
        self, profiles: list[DayProfile], old: dict[date, DayProfile], inventory: Inventory, first_day: date | None
    ) -> tuple[list[DayProfile], DayRange | None]:
        """A day that the source has dropped, wholly or in part, keeps its figures. One never seen stays unknown."""
        job, blank = self.job, self.job.state.blank
        if not self.table.time_column:
            return profiles, blank
        begins = retention.first_day(inventory.rows) or date.min

        def has_expired(each: DayProfile) -> bool:
            if each.day in old and old[each.day].row_count:
                is_cut = each.day <= begins and each.day < self.due and each.day not in self.before.swollen
                return not each.row_count or (
                    is_cut and job.state.scope != AFRESH and each.row_count < old[each.day].row_count
                )
            return not each.row_count and (job.state.first_day or date.max) <= each.day < min(begins, self.due)

        profiles = [each for each in profiles if not has_expired(each)]
        if profiles and not job.asked:
            if not first_day:
                return [], blank  # its data may lie in other years
            if profiles[0].day < first_day:
                blank = DayRange(min(profiles[0].day, blank.first if blank else date.max), first_day - DAY)
                profiles = [each for each in profiles if each.day >= first_day]
        return profiles, blank

    def _compared(
        self, profiles: list[DayProfile], old: dict[date, DayProfile], altered: set[date], inventory: Inventory
    ) -> tuple[list[DayProfile], Inventory]:
        """Compare past days with what they were. One that was damaged keeps its earlier figures beside the new."""
        damaged = {each.days[0].first for each in self.before.rewritten} | set(self.before.lost)
        good = {day: (day in damaged and each.before) or each for day, each in old.items()}
        settled = {day for day in altered if day < self.due}
        comparable = [
            each
            for each in profiles
            if each.day in good and each.day not in inventory.lost and self.job.state.scope != AFRESH
            if each.day in damaged or (each.day in settled and each.scope == good[each.day].scope)
        ]
        found = rewrites(self.table, list(good.values()), comparable, self.known_bad - damaged) if comparable else []
        found = [each for each in found if not self._was_young(good[each.days[0].first], each.column)]
        if inventory.inherited:  # what was rewritten under other settings can only be seen to change again
            moved = ageing.moved(self.table, [good[each.day] for each in comparable], comparable)
            mended = [
                x
                for x in inventory.inherited
                if any((x.column or "") in moved.get(day, ()) for days in x.days for day in days)
            ]
            found = [each for each in found if not any(each.column == other.column for other in mended)]
            inventory = replace(inventory, inherited=tuple(each for each in inventory.inherited if each not in mended))
        again = {each.day for each in profiles}
        rewritten = (*(each for each in inventory.rewritten if each.days[0].first not in again), *found)
        still = {each.days[0].first for each in found} | set(inventory.lost)

        def earlier(day: date) -> DayProfile | None:
            if day in still and day in good:
                return replace(good[day], before=None, first_look=None, looks=())
            return old[day].before if day in old and day not in damaged else None

        return [replace(each, before=earlier(each.day)) for each in profiles], replace(inventory, rewritten=rewritten)

    def _never_filled(self, first_day: date | None) -> str | None:
        if first_day or self.job.asked:
            return None
        if not self.table.time_column:
            return "It has no rows, and never had. Check its where setting."
        window = schedule.usual_window(self.table, self.job.now)
        hint = f" {self.undated:,} rows have no readable time." if self.undated else ""
        return f"It has no rows from {window}.{hint} If its data has ended, set until to its last day."
