"""Draft `references`: columns whose names point at another table's key, tried on the latest days."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from healthlib import phrases
from healthlib.checks.tuning.drafts import State, Suggestion, Tried
from healthlib.config import Table, fold
from healthlib.config.resolved import Parent
from healthlib.errors import HealthlibError
from healthlib.model.days import DayRange
from healthlib.model.profiles import ColumnProfile, DayProfile, Kind
from healthlib.privacy.names import words_of
from healthlib.profiling.profiler import Profiler
from healthlib.profiling.references import count_orphans, link
from healthlib.tasks import judging
from healthlib.tasks.asking import asking
from healthlib.tasks.context import Monitor

KIND = "references"
TRIED_DAYS = 7
MOST_ORPHANS = 0.1  # with more, the columns probably hold different keys
MOST_PARENTS = 3  # that are tried for one column

_KEY_WORDS = ("id", "key", "code", "sku", "uuid", "no", "number", "ref")


def drafted(table: Table, tried: Tried | None, tables: Sequence[str]) -> list[Suggestion]:
    """Those that were tried, as the config stands now."""
    written = {fold(column): target for column, target in table.references.items()}
    return [
        replace(each, state=State.COVERED, evidence=f"Covered by its reference to {written[column]}.")
        if (column := fold(each.column or "")) in written
        else each
        for each in (tried.suggestions if tried else ())
        if all(any(x.startswith(f"{name}.") for name in tables) for x in each.settings.get(KIND, {}).values())
    ]


def try_references(monitor: Monitor, names: Sequence[str] | None) -> list[Tried]:
    profiled = [table for table in monitor.config.tables.values() if table.profile]
    if len(profiled) < 2:
        return []
    spans = {
        name: DayRange.ending(days.last, TRIED_DAYS, days.period)
        for name, days in judging.window(monitor, profiled).items()
    }
    records = monitor.history.read_spans([DayProfile], spans)
    filled = {table.name: [each for each in records.of(DayProfile, table.name) if each.row_count] for table in profiled}
    largest = {name: max(days, key=lambda each: each.row_count) for name, days in filled.items() if days}
    found = []
    for table in (each for each in monitor.config.select(names) if each.name in largest):
        drafts, days = (
            [],
            spans[table.name] if table.time_column else replace(spans[table.name], first=spans[table.name].last),
        )
        for column in largest[table.name].columns:
            parents = list(_candidates(monitor, table, column, largest))[:MOST_PARENTS]
            if parents and fold(column.name) not in map(fold, table.references):
                drafts.append(min((_tried(monitor, table, each, days) for each in parents), key=lambda x: x[0])[1])
        found.append(Tried(table.name, drafts))
    return found


def _candidates(monitor: Monitor, table: Table, column: ColumnProfile, days: dict[str, DayProfile]) -> Iterator[Parent]:
    words = words_of(column.name).split()
    if not words or column.kind not in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT, Kind.TEXT, Kind.OPAQUE):
        return
    suffix = words[-1] if words[-1] in _KEY_WORDS else None
    noun = next(reversed(words[:-1] if suffix else words), "")
    is_own = _is_unique(column, days[table.name]) and (not noun or _is_called(table.name, noun))
    for name, day in days.items() if not is_own else ():
        for key in (each for each in day.columns if name != table.name and _is_unique(each, day)):
            theirs = words_of(key.name).split()
            if _is_called(name, noun):
                fits = theirs[-1:] == [suffix or "id"] and theirs[:-1] in ([], [noun])
            else:
                fits = suffix is not None and theirs == words != ["id"] and not _is_unique(column, days[table.name])
            if fits:
                yield Parent(column.name, monitor.config.table(name), key.name)


def _is_unique(column: ColumnProfile, day: DayProfile) -> bool:
    return bool(column.metrics.get("cardinality", 0) >= 0.98 * day.row_count)


def _is_called(table: str, noun: str) -> bool:
    return bool(noun) and not {noun, f"{noun}s", f"{noun}es", f"{noun[:-1]}ies"}.isdisjoint(
        words_of(table).split()[-2:]
    )


def _tried(monitor: Monitor, table: Table, parent: Parent, days: DayRange) -> tuple[float, Suggestion]:
    title = f"Every {parent.column} is in {parent}"
    blank = Suggestion(
        f"{table.name}:{KIND}:{parent.column}", table.name, KIND, parent.column, State.SKIPPED, title, ""
    )
    untried = replace(
        blank, evidence="The names fit, but no rows could be tried cheaply. Add it to references by hand."
    )
    if parent.table.engine.metered and parent.table.source != table.source:
        return 1, untried
    try:
        with asking(monitor, table, "suggest") as source:
            if source.metered and source.describe() and source.preparations():
                return 1, untried
            relation = Profiler(source).relation
            counts = count_orphans(source, relation, link(source, relation, parent), [days], cheaply=True).values()
    except HealthlibError as error:
        return 1, replace(blank, evidence=str(error))
    if not counts:
        return 1, untried
    orphans, rows = map(sum, zip(*counts, strict=True))
    share = orphans / rows
    evidence = f"Of the latest {phrases.plural(rows, 'row')} with one, {phrases.percent(1 - share)} have a match there."
    if share > MOST_ORPHANS:
        return share, replace(blank, evidence=evidence)
    settings = {KIND: {parent.column: str(parent)}}
    return share, replace(blank, state=State.SUGGESTED, evidence=f"{evidence} A fall is a finding.", settings=settings)
