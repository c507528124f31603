"""One table's part of a run: look at it whole, read the days that need it, and work out what to store."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import date

from healthlib import phrases
from healthlib.checks.whole_table.inventory import has_resumed
from healthlib.checks.whole_table.stamps import load_stamps
from healthlib.config import match_name
from healthlib.errors import contained
from healthlib.model.days import DAY, DayRange, listed, runs
from healthlib.model.profiles import DayProfile
from healthlib.model.records import Record
from healthlib.model.tables import LastSql, TableCounts, TableState
from healthlib.profiling.profiler import Profiler
from healthlib.progress import Progress
from healthlib.sources.base import Source
from healthlib.sources.census import by_period
from healthlib.tasks.measure import schedule
from healthlib.tasks.measure.days import DaysRead, read_days, with_reused_keys
from healthlib.tasks.measure.plan import Plan, plan
from healthlib.tasks.measure.quoting import Quote
from healthlib.tasks.profile import habits, unchanged
from healthlib.tasks.profile.identity import earlier_days, identified
from healthlib.tasks.profile.jobs import Job, replanned
from healthlib.tasks.profile.keeping import Kept, is_dropped, keep

CHANGES_KEPT = 30 * DAY


@dataclass(frozen=True)
class Look:
    """A table as a whole, and the plan that follows from it."""

    job: Job
    profiler: Profiler
    counts: TableCounts
    plan: Plan
    failures: dict[str, str]  # of healthlib's own, by check

    @property
    def quote(self) -> Quote:
        return Quote(self.profiler, self.job.wanted)


@dataclass(frozen=True)
class Update:
    """What a run changes of a table."""

    state: TableState
    profiles: list[DayProfile] = field(default_factory=list)
    changed: set[date] = field(default_factory=set)  # stored days whose rows are not what they were
    put: list[Record] = field(default_factory=list)  # beside the state and the profiles
    delete: list[Record] = field(default_factory=list)
    filled_in: int = 0  # other stored days, which have gained a custom figure


def look(job: Job, source: Source) -> Look:
    version = source.table_version()  # before any row is read, so that no change can slip between the two
    profiler, counts, failures = Profiler(source, job.earlier), TableCounts(), dict[str, str]()
    if job.table.time_column:
        with contained(failures, "table"):
            relation = replace(profiler.relation, stamps=load_stamps(job.table, job.earlier))
            resume_at = job.inventory.resume_at if job.inventory else None
            counts = by_period(source.day_versions(relation, job.now, resume_at), job.table.step)
    counts = replace(counts, version=version if profiler.relation.is_steady else None)
    job = _recognised(job, profiler, counts)
    source.table = profiler.table = job.table
    schema = {column.name: column.type for column in profiler.relation.columns}
    return Look(job, profiler, counts, plan(job, counts, schema, profiler.withheld), failures)


def run(
    look: Look, progress: Progress | None, granted: Collection[date] | None = None, reach: date | None = None
) -> Update:
    """Days that are not `granted` are left for later runs, unless they are before `reach`."""
    job, profiler, failures = look.job, look.profiler, look.failures
    if not look.plan.to_read and not look.plan.spared:
        return Update(job.state)
    days = [day for day in look.plan.to_read if granted is None or day in granted]
    read = read_days(job, profiler, look.counts, days, progress)
    measured = sorted([*look.plan.spared.values(), *read.profiles], key=lambda profile: profile.day)
    with contained(failures, "key"):
        measured = with_reused_keys(job, profiler, look.counts, look.plan, measured)
    done = {profile.day for profile in measured}
    left = ({day for day in job.wanted if day >= (reach or date.min)} | job.backlog) - done
    kept = keep(job, look.counts, look.plan, measured, not left, failures)
    if kept.inventory and profiler.source.changed_while_read():  # the checksums may be of other rows than the figures
        stale_days = kept.inventory.stale_days.union(profile.day for profile in read.profiles)
        kept = replace(kept, inventory=replace(kept.inventory, stale_days=stale_days))

    state = _next_state(look, read, kept, left, reach)
    state = replace(state, notes=(*profiler.relation.notes, *_notes(job, measured, kept, read, left, reach)))
    with contained(failures, "auto"):
        by_day = {**kept.stored, **{profile.day: profile for profile in kept.profiles}}
        state = habits.learn_timing(job, state, by_day, None if look.plan.is_still else profiler)
    state = replace(state, failures=failures, unchecked=tuple(_unchecked(look, measured)))
    state = replace(state, unchanged_while=unchanged.mark(job, look.counts.version, state, kept))
    replaced = [kept.stored[profile.day] for profile in kept.profiles if profile.day in kept.stored]
    inventories = [job.stored_inventory] if kept.inventory and job.stored_inventory else []
    return Update(state, kept.profiles, kept.altered, list(_other_records(look, read, kept)), [*replaced, *inventories])


def _recognised(job: Job, profiler: Profiler, counts: TableCounts) -> Job:
    """The job for the real table that was reached, which may be another one, or may not have ended after all."""
    state = identified(job, profiler, counts) if profiler.source.unsent is None else job.state
    has_ended = job.table.until and job.inventory and job.inventory.latest == job.table.last_period
    if has_ended and job.inventory and has_resumed(job.inventory, counts):
        state = replace(state, resumed_after=job.table.until)
    if (state.definition, state.resumed_after) != (job.state.definition, job.state.resumed_after):
        return replanned(job, state)
    return replace(job, state=state)


def _next_state(look: Look, read: DaysRead, kept: Kept, left: set[date], reach: date | None) -> TableState:
    job, state = look.job, look.job.state
    undated = (look.counts.undated_rows, read.undated_rows, state.undated_rows)
    undated_rows = next(count for count in undated if count is not None)
    error = look.profiler.relation.faults.get(None) or " ".join(look.profiler.unknown_names.values())
    error = str(read.error) if read.error else error
    if not (error or left or kept.first_day or job.asked):
        error = _never_filled(job, undated_rows)
    recent = {day: at for day, at in state.changed.items() if job.now - at < CHANGES_KEPT}
    caught_up = job.backlog - left
    return replace(
        state,
        scope=state.scope if job.asked and state.scope else job.table.scope,
        revision=state.revision + 1,
        first_day=kept.first_day,
        last_day=max([*(profile.day for profile in kept.profiles), *filter(None, [state.last_day])], default=None),
        blank=kept.blank,
        backlog=tuple(runs(left, job.table.step)),
        reach=reach,
        slow=read.slow,
        undated_rows=undated_rows,
        error=error or None,
        changed=recent | dict.fromkeys(kept.altered | caught_up, job.now),
        ageing=kept.ageing,
    )


def _unchecked(look: Look, measured: list[DayProfile]) -> Iterator[str]:
    profiler, table = look.profiler, look.job.table
    if not (profiler.source.timeouts and profiler.relation.time):
        return
    if not look.counts.covered:
        yield "changes to past days"
    filled = [profile for profile in measured if profile.row_count]
    may_be_reused = table.key and not match_name(profiler.relation.time.name, table.key)
    if may_be_reused and len(filled) > 1 and "reused_keys" not in filled[-1].metrics:
        yield "reused keys"


def _other_records(look: Look, read: DaysRead, kept: Kept) -> Iterator[Record]:
    job = look.job
    yield from kept.findings
    if kept.inventory:
        yield kept.inventory
    if job.state.last_day is None and kept.first_day and not job.is_new:
        first = min((profile.day for profile in read.profiles if profile.row_count), default=kept.first_day)
        yield from earlier_days(job, DayRange(date.min, first - DAY), {profile.day for profile in kept.profiles})
    if read.profiles:
        newest = DayRange(max(job.wanted), max(job.wanted), job.table.step)
        yield LastSql(job.table.name, ";\n\n".join(look.quote.statements(newest)))


def _notes(
    job: Job, measured: list[DayProfile], kept: Kept, read: DaysRead, left: set[date], reach: date | None
) -> Iterator[str]:
    if dropped := sum(is_dropped(profile, kept.stored) for profile in measured):
        yield f"{phrases.plural(dropped, 'stored day')} that the source no longer has were kept."
    if after := job.table.resumed_after:
        yield f"Rows have arrived after {after}, so it is watched again. Remove until from its settings."
    if left:
        yield f"Not measured yet: {listed(runs(left, job.table.step))}. {_why_left(job, read)}"
    if reach and reach != job.state.reach:
        yield f"Its history begins on {reach}, to keep the bill small. `healthlib profile --from` goes further."


def _why_left(job: Job, read: DaysRead) -> str:
    if read.is_out_of_time:
        return "They did not fit within timeout, and the next runs catch up."
    if read.failures:
        return str(read.failures[-1])
    if read.slow and read.slow.given_up:
        return "Each ran past timeout, and is tried again in a week, or when timeout is raised."
    if any(profile.day < job.due for profile in read.profiles):
        return "They did not fit within max_bytes, and the next runs catch up."
    return "None fits within max_bytes beside the newest day, so a daily job cannot catch up. Raise it, or run again."


def _never_filled(job: Job, undated_rows: int) -> str:
    if not job.table.time_column:
        return "It has no rows, and never had. Check its where setting."
    hint = f" {undated_rows:,} rows have no readable time." if undated_rows else ""
    window = schedule.usual_window(job.table, job.now)
    return f"It has no rows from {window}.{hint} If its data has ended, set until to its last day."
