"""Measure a table's custom metrics and row rules, so that one which fails costs only itself."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import date

from healthlib.errors import ConfigError, QueryError
from healthlib.halving import failing_parts, halves
from healthlib.model.custom import CustomFigure
from healthlib.model.days import DayRange
from healthlib.profiling.custom.query import CustomQuery, Figures
from healthlib.profiling.custom.release import released
from healthlib.profiling.custom.terms import Term, term_of
from healthlib.profiling.privacy import policy_of
from healthlib.profiling.query import Query
from healthlib.profiling.targets import column_targets
from healthlib.sources.base import Relation, Row, Source

ALL_ROWS = "all rows"  # the key of a figure that only counts the day's rows
MOST_HALVINGS = 32  # of one figure's days, which is enough to find a few bad ones in a backfill
_COUNTING = Term(CustomFigure(), "COUNT(*)", "COUNT(*)")


class CustomFigures:
    """Those of some days, as they come in."""

    def __init__(self, source: Source, relation: Relation, keys: Collection[str] | None = None) -> None:
        """With `keys`, only those are measured, and `ALL_ROWS` beside them."""
        self.source, self.relation, table = source, relation, source.table
        self.terms: dict[str, Term] = {} if keys is None else {ALL_ROWS: _COUNTING}
        self.refused: dict[str, CustomFigure] = {}
        self._days: defaultdict[date, dict[str, CustomFigure]] = defaultdict(dict)
        wanted = {key: definition for key, definition in table.custom.items() if keys is None or key in keys}
        targets = column_targets(relation, table, source.dialect) if wanted else []
        names = {target: f"e{at}" for at, target in enumerate(targets)}
        self._operands = {name: target for target, name in names.items()}
        for key, definition in wanted.items():
            try:
                self.terms[key] = term_of(definition, table, targets, source.dialect, names.__getitem__)
            except ConfigError as error:
                self.refused[key] = CustomFigure(error=str(error))

    def query(self, days: DayRange) -> CustomQuery:
        base = Query(self.relation, self.source.dialect, self.source.table.zone, days, ())
        return CustomQuery(base, self.terms, self._operands)

    def add(self, query: CustomQuery, rows: Iterable[Row]) -> None:
        self._note(query.read(rows))

    def measure_apart(self, days: DayRange) -> None:
        """Unless they have come with the columns' figures."""
        if not self.terms or all(day in self._days for day in days):
            return

        halved = Counter[str]()

        def attempt(query: CustomQuery) -> None:
            self.add(query, self.source.run(query.sql))

        def halve(query: CustomQuery, error: QueryError) -> list[CustomQuery]:
            """The newest days are always searched for a bad value, and the others as far as that is cheap."""
            if len(query.terms) > 1:
                return [replace(query, terms=dict(half)) for half in halves(list(query.terms.items()))]
            [key] = query.terms
            halved[key] += 1
            is_cheap = not self.source.metered and halved[key] <= MOST_HALVINGS
            if len(query.base.days) > 1 and (query.base.days.last == days.last or is_cheap):
                return [replace(query, base=replace(query.base, days=half)) for half in query.base.days.halves[::-1]]
            return []

        for failed, error in failing_parts(self.query(days), attempt, QueryError, halve):
            errors = {key: replace(term.blank, error=str(error)) for key, term in failed.terms.items()}
            self._note(dict.fromkeys(failed.base.days, errors))

    def released(self, days: Sequence[date], private: Collection[str]) -> Figures:
        """`private` are the columns that have shown it by their values."""
        figures = {day: dict(self.refused) for day in days}
        for key in self.terms:
            measured = {day: self._days[day][key] for day in days if key in self._days.get(day, ())}
            for day, figure in released(measured, policy_of(self.source.table), private).items():
                figures[day][key] = figure
        return figures

    def _note(self, figures: Figures) -> None:
        for day, own in figures.items():
            self._days[day] |= own
