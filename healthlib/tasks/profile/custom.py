"""Give a table's stored days the custom metrics and row rules that they lack."""

from collections.abc import Sequence
from dataclasses import replace

from healthlib.config import Table
from healthlib.errors import HealthlibError
from healthlib.model.tables import TableState
from healthlib.profiling.profiler import Profiler
from healthlib.tasks.asking import asking
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure import schedule
from healthlib.tasks.measure.custom import fill_in, lacking, unfilled
from healthlib.tasks.profile.jobs import Job
from healthlib.tasks.profile.table_run import Update


def with_custom(job: Job, profiler: Profiler, update: Update) -> Update:
    """The days that the run has read have them already."""
    table, keys = job.table, unfilled(job.table, job.state)
    state = replace(update.state, custom=tuple(table.custom), unfilled=tuple(keys))
    if not keys or job.asked:
        return replace(update, state=state)
    earlier = job.history.profiles(table, schedule.usual_window(table, job.now)) if job.stored else ()
    stored, fresh = ({profile.day: profile for profile in some} for some in (earlier, update.profiles))
    filled = fill_in(profiler, lacking(table, (stored | fresh).values(), keys), keys)
    state = replace(state, revision=state.revision + 1)
    if filled.problem:
        note = f"A new metric or rule is not measured on all earlier days yet. {filled.problem}"
        state = replace(state, notes=(*state.notes, note), unchanged_while=None)
    by_day = {profile.day: profile for profile in filled.profiles}
    others = [profile for profile in filled.profiles if profile.day not in fresh]
    return replace(
        update,
        state=state if filled.problem else replace(state, unfilled=()),
        profiles=[by_day.get(profile.day, profile) for profile in update.profiles],
        put=[*update.put, *others],
        delete=[*update.delete, *(stored[profile.day] for profile in others)],
        filled_in=len(others),
    )


def waiting_tables(monitor: Monitor, names: Sequence[str] | None) -> list[Table]:
    """Those that have stored days, and a metric or a rule that is new since."""
    tables = [table for table in monitor.config.select(names) if table.custom]
    known = monitor.history.read([TableState], [table.name for table in tables])
    states = ((table, known.state(table)) for table in tables)
    return [known.bound(table) for table, state in states if state and state.last_day and unfilled(table, state)]


def measure_new(monitor: Monitor, table: Table) -> None:
    """Between two runs, so that a backtest need not wait for the next. `table` is one of `waiting_tables`."""
    history = monitor.history
    with history.exclusive(), asking(monitor, table, "profile") as source:
        [state] = history.get(TableState, table.name)
        keys, window = unfilled(table, state), schedule.usual_window(table, monitor.now())
        stored = {profile.day: profile for profile in history.profiles(table, window)}
        filled = fill_in(Profiler(source), lacking(table, stored.values(), keys), keys)
        left = tuple(keys) if filled.problem else ()
        state = replace(state, custom=tuple(table.custom), unfilled=left, revision=state.revision + 1)
        history.write([state, *filled.profiles], [stored[profile.day] for profile in filled.profiles])
    if filled.problem:
        raise filled.problem


def catch_up(monitor: Monitor, names: Sequence[str] | None) -> list[str]:
    """Measure what is new, unless that is billed. Returns why a table still lacks it."""
    problems = []
    for table in waiting_tables(monitor, names):
        advice = "Run `healthlib profile`, as measuring it is billed."
        try:
            if not table.engine.metered:
                measure_new(monitor, table)
                continue
        except HealthlibError as error:
            advice = str(error)
        problems.append(f"{table.name}: a new metric or rule is not measured yet. {advice}")
    return problems
