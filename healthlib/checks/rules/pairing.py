"""Which figure of a target is compared with which of its source. By their names alone."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from healthlib.config import Compare, Table, fold, match_name
from healthlib.errors import ConfigError, nearest
from healthlib.model.catalogue import PUBLIC, ROWS, Unit
from healthlib.model.profiles import Kind

COLUMN_METRICS = ("null_rate", "cardinality", "sum")  # and any other that `only` names
_OF_ONE_DAY = ("cardinality", "selectivity", "duplicate_values", "top_count", "top_rate")


class Figure(NamedTuple):
    column: str | None
    metric: str


@dataclass(frozen=True)
class Side:
    table: Table
    columns: Mapping[str, frozenset[Kind]]

    def total(self, name: str, is_column: bool = False) -> Figure | None:
        """A custom metric, the rows, or a column's sum. With `is_column`, the last comes first."""
        column, metric = match_name(name, self.columns), self.table.custom_metric(name)
        if column and (is_column or not metric):
            return Figure(column, "sum")
        return Figure(None, metric.name) if metric else Figure(None, ROWS.name) if fold(name) == ROWS.name else None

    def fits(self, figure: Figure) -> bool:
        return not figure.column or bool(self.columns[figure.column] & PUBLIC[figure.metric].kinds)

    def adds_up(self, figure: Figure) -> bool:
        """Whether a week's or a month's can be worked out from those of its days."""
        if not (metric := self.table.custom_metric(figure.metric)):
            return figure.metric not in _OF_ONE_DAY and PUBLIC[figure.metric].unit is not Unit.DAYS
        from healthlib.config.expressions import aggregation  # slow to import

        with suppress(ConfigError):  # measuring it reports that
            return aggregation(metric.sql, self.table.dialect).aggregate.adds_up
        return True

    def selectors(self, figure: Figure) -> set[str]:
        """A bare name means a column and a metric alike."""
        return {*self.table.selectors(*figure), fold(figure.metric)}


def column_pairs(pair: Compare, source: Mapping[str, object], target: Mapping[str, object]) -> dict[str, str]:
    """Each source column's name in the target: as mapped, or else its own."""
    mapped = {match_name(name, source): new for name, new in pair.columns.items()}
    found = {name: match_name(mapped.get(name, name), target) for name in source}
    claimed = {match_name(new, target) for new in pair.columns.values()}
    return {name: new for name, new in found.items() if new and (name in mapped or new not in claimed)}


def figure_pairs(pair: Compare, source: Side, target: Side) -> dict[Figure, Figure]:
    """The source's figure for each of the target's. `only` may name either."""
    only = set(map(fold, pair.only))
    named = [metric for metric in PUBLIC if any(selector.rpartition(".")[2] == metric for selector in only)]
    pairs = {Figure(None, ROWS.name): Figure(None, ROWS.name)}
    for old, new in column_pairs(pair, source.columns, target.columns).items():
        pairs |= {Figure(new, metric): Figure(old, metric) for metric in (*COLUMN_METRICS, *named)}
    for metric in source.table.metrics:
        if alike := target.table.custom_metric(metric.name):
            pairs[Figure(None, alike.name)] = Figure(None, metric.name)
    for old, new in pair.columns.items():
        theirs = source.total(old)
        if theirs and (ours := target.total(new, is_column=bool(theirs.column))):
            pairs = {key: other for key, other in pairs.items() if other != theirs or theirs.column}
            pairs[ours] = theirs
    return {
        ours: theirs
        for ours, theirs in pairs.items()
        if source.fits(theirs) and target.fits(ours)
        if source.table.period == target.table.period or source.adds_up(theirs)
        if not only or only & (source.selectors(theirs) | target.selectors(ours))
    }


def mistakes(pair: Compare, source: Side, target: Side) -> Iterator[str]:
    """A name that means nothing would otherwise leave a figure unchecked, silently."""
    for old, new in pair.columns.items():
        for name, side in ((old, source), (new, target)):
            if not side.total(name):
                known = [*side.columns, *(metric.name for metric in side.table.metrics)]
                yield f"The comparison names the column '{name}', which {side.table.name} lacks. {nearest(name, known)}"
    everything = figure_pairs(pair.model_copy(update={"only": ("*", *pair.only)}), source, target)
    selectors = {
        name for ours, theirs in everything.items() for name in target.selectors(ours) | source.selectors(theirs)
    }
    for selector in pair.only:
        if fold(selector) not in selectors:
            hint = nearest(selector, sorted(name for name in selectors if "*" not in name))
            if source.table.period != target.table.period:
                hint = f"Only what adds up over days can be compared. {hint}"
            yield f"only names '{selector}', which is no figure of both {pair.source} and {pair.target}. {hint}"
