"""A difference in words. A pull request's comment is read by many, so its figures are `rounded` as a message's are."""

from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import indent

from healthlib import phrases
from healthlib.checks.tuning.keys import is_identifier
from healthlib.model.days import listed
from healthlib.tasks.diff.results import ColumnDiff, Figure, Outcome, Place, TableDiff

SHOWN_COLUMNS = 12
SHOWN_TOTALS = 3  # of the columns that moved only as rows came or went
MOVED = 0.01  # by which their mean or their share of nulls must move to be shown

_FIGURES = {"null_rate": "empty", "sum": "sum", "mean": "mean", "min": "minimum", "max": "maximum"}


def text(tables: Sequence[TableDiff], is_of_builds: bool) -> str:
    parts = [headline(tables, is_of_builds) + "."] if is_of_builds or len(tables) > 1 else []
    for table in tables:
        lines = [f"- {line}" for line in (*sentences(table), *remarks(table))]
        if table.sql:
            lines += ["The rows that differ:", indent(table.sql, "  ")]
        parts.append("\n".join([f"{table.outcome.upper():9} {table.table}", *(indent(x, "  ") for x in lines)]))
    if reached := exposures(tables):
        parts.append(f"Exposures reached: {', '.join(reached)}.")
    return "\n\n".join(parts)


def headline(tables: Sequence[TableDiff], is_of_builds: bool) -> str:
    if not tables:
        return "No model's SQL changed"
    counts, noun = Counter(table.outcome for table in tables), "model" if is_of_builds else "table"
    if counts[Outcome.ALIKE] == len(tables):
        return f"No difference in {phrases.plural(len(tables), noun)}"
    words = {
        Outcome.DIFFERENT: ("differs", "differ"),
        Outcome.NEW: ("is new", "are new"),
        Outcome.GONE: ("is gone", "are gone"),
        Outcome.ERROR: ("could not be compared",) * 2,
    }
    parts = [phrases.plural(counts[outcome], *verbs) for outcome, verbs in words.items() if counts[outcome]]
    return f"Of {phrases.plural(len(tables), noun)}, {phrases.joined(parts)}"


def exposures(tables: Sequence[TableDiff]) -> list[str]:
    reaching = (table for table in tables if table.outcome in (Outcome.DIFFERENT, Outcome.NEW, Outcome.GONE))
    return list(dict.fromkeys(name for table in reaching for name in table.exposures))


def sentences(table: TableDiff, rounded: bool = False, with_counts: bool = True) -> list[str]:
    """What differs, and where. What people read most comes first."""
    if table.error:
        return [table.error]
    if table.old_rows is None or table.new_rows is None:
        side, rows = ("old", table.old_rows) if table.new_rows is None else ("new", table.new_rows)
        return [f"Only the {side} side has it, with {phrases.plural(rows or 0, 'row')}."]
    differing = sorted((x for x in table.columns if x.differs), key=lambda column: -(column.changed or 0))
    rest = [column.name for column in differing[SHOWN_COLUMNS:]]
    moved_rows = {"added": table.added_place, "removed": table.removed_place}
    return [
        *(
            [f"It lacks most days before {table.since}, though what it is built from has them."]
            if table.has_lost_days
            else ()
        ),
        *_of_metrics(table.metrics, rounded),
        *_of_the_schema(table.columns),
        *([_of_rows(table)] if with_counts else ()),
        *(f"Rows were {word}{_at(place)}." for word, place in moved_rows.items() if _at(place)),
        *(_of_a_column(column, table, rounded) for column in differing[:SHOWN_COLUMNS]),
        *([f"{phrases.plural(len(rest), 'more column')} changed: {listed_names(rest)}."] if rest else ()),
        *([f"The difference lies{_at(table.place)}."] if not table.key and _at(table.place) else ()),
        *_with_the_rows(table, rounded),
    ]


def remarks(table: TableDiff) -> list[str]:
    """What was not compared, or could not be told."""
    recent = [f"The new build holds only recent days, so it is compared from {table.since} on."] if table.since else []
    return [*table.uncompared, *recent, *table.notes]


def _of_metrics(figures: Sequence[Figure], rounded: bool) -> Iterator[str]:
    for name in dict.fromkeys(figure.name for figure in figures):
        own = [figure for figure in figures if figure.name == name]
        total = next((moved(figure, rounded) for figure in own if figure.group is None), "the same in all")
        groups = [f"{figure.group} {_change(figure) or moved(figure, rounded)}" for figure in own if figure.group]
        yield f"Metric {name}: {total}." + (f" Most in {', '.join(groups)}." if groups else "")


def _of_the_schema(columns: Sequence[ColumnDiff]) -> Iterator[str]:
    changes = {
        "Columns removed": [column.name for column in columns if column.new_type is None],
        "Columns added": [column.name for column in columns if column.old_type is None],
        "Types changed": [f"{x.name} ({x.old_type} → {x.new_type})" for x in columns if x.is_retyped],
    }
    return (f"{words}: {listed_names(names)}." for words, names in changes.items() if names)


def _of_rows(table: TableDiff) -> str:
    by_key = f", matched by {phrases.joined(table.key)}" if table.key else ""
    if not table.rows_differ:
        alike = " in the columns that were compared" if table.columns or table.uncompared else ""
        return f"Both have the same {phrases.plural(table.new_rows or 0, 'row')}{alike}{by_key}."
    counts = f": {table.added:,} added, {table.removed:,} removed and {table.changed:,} changed" if table.key else ""
    return f"Rows: {rows_moved(table)}{by_key}{counts}."


def rows_moved(table: TableDiff) -> str:
    if table.old_rows == table.new_rows:
        return f"{table.new_rows:,}"
    return (
        f"{table.old_rows:,} → {table.new_rows:,}{_in_brackets(Figure('rows', table.old_rows, table.new_rows, True))}"
    )


def _of_a_column(column: ColumnDiff, table: TableDiff, rounded: bool) -> str:
    lead = f"{column.name} has other values."
    if column.changed and table.old_rows:
        rows = f"{phrases.plural(column.changed, 'row')} ({phrases.percent(column.changed / table.old_rows)})"
        lead = f"{column.name} changed in {rows}{_at(column.place)}."
    shown = ("null_rate", "sum") if rounded else ("null_rate", "sum", "min", "max")
    figures = [f"{_FIGURES[x.name]} {moved(x, rounded)}" for x in column.figures if x.name in shown]
    if is_identifier(column.name):
        figures = [figure for figure in figures if not figure.startswith("sum")]
    said = ", ".join(figures)
    return f"{lead} {said[0].upper()}{said[1:]}." if said else lead


def _with_the_rows(table: TableDiff, rounded: bool) -> Iterator[str]:
    """The figures of the other columns. With no key, a mean may be all that shows a column to have changed."""
    others = [(column.name, figure) for column in table.columns if not column.differs for figure in column.figures]
    nulls = [(name, x) for name, x in others if x.name == "null_rate" and abs((x.new or 0) - (x.old or 0)) >= MOVED]
    amounts = [(name, figure) for name, figure in others if not is_identifier(name) and name not in table.key]
    sums = [(name, figure) for name, figure in amounts if figure.name == "sum"]
    means = [(name, x) for name, x in amounts if x.name == "mean" and not table.key and abs(x.change or 0) >= MOVED]
    means.sort(key=lambda named: -abs(named[1].change or 0))
    for words, figures in (("Sums", sums), ("Means", means), ("Empty", nulls)):
        if figures and table.new_rows and table.old_rows:
            yield f"{words}: {', '.join(f'{name} {moved(x, rounded)}' for name, x in figures[:SHOWN_TOTALS])}."


def moved(figure: Figure, rounded: bool) -> str:
    def shown(value: float | None) -> str:
        if value is None:
            return "none"
        if figure.name == "null_rate":
            return phrases.percent(value, 3)
        return (
            phrases.rough(value, 2) if rounded and not figure.is_of_many else phrases.number(value, 4 if rounded else 6)
        )

    if shown(figure.old) == shown(figure.new) and figure.change:
        return _change(figure)
    return f"{shown(figure.old)} → {shown(figure.new)}{'' if figure.name == 'null_rate' else _in_brackets(figure)}"


def _change(figure: Figure) -> str:
    change = figure.change
    return "" if not change else f"{'+' if change > 0 else '-'}{phrases.percent(abs(change))}"


def _in_brackets(figure: Figure) -> str:
    return f" ({change})" if (change := _change(figure)) else ""


def _at(place: Place) -> str:
    """The end of a sentence."""
    parts = []
    if segment := place.segment:
        values = " or ".join(phrases.shorten(value, 40) or "empty" for value in segment.values)
        parts.append(f"{'only' if segment.is_only else 'mostly'} where {segment.column} is {values}")
    if place.is_every_day:
        parts.append("on every day")
    elif len(place.days) > 3:
        parts.append(f"on {place.day_count:,} days from {place.days[0].first} to {place.days[-1].last}")
    elif place.days:
        parts.append(f"on {listed(place.days)}")
    return f" {', '.join(parts)}" if parts else ""


def listed_names(names: Sequence[str]) -> str:
    return phrases.first_few(names, SHOWN_COLUMNS)
