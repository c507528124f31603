"""Measure a new or edited custom metric or row rule on days that are stored already, and nothing else of them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from healthlib.config import Table
from healthlib.errors import HealthlibError, LimitError, SourceError
from healthlib.halving import failing_parts
from healthlib.model.custom import CustomFigure
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import TableState
from healthlib.profiling.custom.measuring import ALL_ROWS, CustomFigures
from healthlib.profiling.profiler import Profiler
from healthlib.profiling.readings import private_columns
from healthlib.sources.base import TooSlowError
from healthlib.sources.day_sql import rows_of
from healthlib.tasks.measure.days import not_tried_again
from healthlib.tasks.measure.schedule import as_ranges


@dataclass
class FilledIn:
    profiles: list[DayProfile] = field(default_factory=list)  # those that have gained a figure
    problem: HealthlibError | None = None  # for which earlier days are left


def unfilled(table: Table, state: TableState) -> list[str]:
    """The keys of the figures that its stored days have yet to be measured for."""
    return [key for key in table.custom if key not in state.custom or key in state.unfilled]


def lacking(table: Table, profiles: Iterable[DayProfile], keys: Collection[str]) -> list[DayProfile]:
    own = (profile for profile in profiles if profile.definition == table.definition)
    return [profile for profile in own if not profile.custom.keys() >= set(keys)]


def fill_in(profiler: Profiler, profiles: Sequence[DayProfile], keys: Collection[str]) -> FilledIn:
    """The newest days first, as far as the byte cap and the timeout allow. A day whose rows have changed is left."""
    table, stored, filled = profiler.table, {profile.day: profile for profile in profiles}, FilledIn()
    private, configured = private_columns(table, profiles), table.custom

    def measure(span: DayRange) -> None:
        for days, custom in _batches(profiler, span, keys):
            custom.measure_apart(days)
            for day, figures in custom.released([day for day in days if day in stored], private).items():
                was, counted = stored[day], figures.pop(ALL_ROWS)
                if counted.error or counted.rows == was.row_count or not table.time_column:
                    kept = {key: figure for key, figure in was.custom.items() if key in configured}
                    filled.profiles.append(replace(was, custom=figures | kept))

    def halve(span: DayRange, error: HealthlibError) -> Iterable[DayRange]:
        # Each timeout is dear, so the run ends at the first step that fails.
        if isinstance(error, TooSlowError):
            return span.doubling() if span in spans and len(span) > 1 else ()
        return span.halves[::-1] if isinstance(error, LimitError) and len(span) > 1 else ()

    spans = as_ranges(stored, table.step)
    for span in reversed(spans):
        for failed, filled.problem in failing_parts(span, measure, (LimitError, SourceError), halve):
            was = stored.get(failed.last)
            if was and len(failed) == 1 and isinstance(filled.problem, TooSlowError):  # or it would hold up all others
                errors = dict.fromkeys(keys, CustomFigure(error=not_tried_again(filled.problem, table.name, was.day)))
                filled.profiles.append(replace(was, custom=errors | dict(was.custom)))
            return filled
    return filled


def statements(
    profiler: Profiler, profiles: Sequence[DayProfile], keys: Collection[str]
) -> Iterator[tuple[DayRange, str]]:
    """Those that `fill_in` would send."""
    for span in as_ranges([profile.day for profile in profiles], profiler.table.step):
        yield from ((days, custom.query(days).sql) for days, custom in _batches(profiler, span, keys))


def _batches(profiler: Profiler, span: DayRange, keys: Collection[str]) -> Iterator[tuple[DayRange, CustomFigures]]:
    source = profiler.source
    for some, relation in source.parts(profiler.relation, span):
        custom = CustomFigures(source, relation, keys)
        of_days = partial(rows_of, relation, zone=source.table.zone, dialect=source.dialect)
        yield from ((days, custom) for days in source.batches(relation, some, of_days) or [some])
