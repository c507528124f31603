"""How far a column, or the rows of a table, reach into the tables below it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from healthlib.config.dbt.manifest import Manifest
from healthlib.config.values import fold
from healthlib.graph import Graph


@dataclass(frozen=True)
class Reach:
    """What of one table is built from something above it. It is false where nothing is."""

    columns: frozenset[str] = frozenset()  # folded
    rows: bool = False  # which rows it has
    is_unsure: bool = False  # some SQL on the way is missing or cannot be read, so any column may be
    grouped: frozenset[str] = frozenset()  # the columns that put rows together, so a few wrong ones can spoil many

    def __bool__(self) -> bool:
        return self.is_certain or self.is_unsure

    def __or__(self, other: "Reach") -> "Reach":
        return Reach(
            self.columns | other.columns,
            self.rows or other.rows,
            self.is_unsure or other.is_unsure,
            self.grouped | other.grouped,
        )

    @classmethod
    def of(cls, column: str | None) -> "Reach":
        """A column itself, or the rows for None. SQL reads a struct's field through the struct."""
        return cls(rows=True) if column is None else cls(frozenset({fold(column), fold(column).partition(".")[0]}))

    @property
    def is_certain(self) -> bool:
        return bool(self.columns or self.rows)

    @property
    def unread(self) -> "Reach":
        """Behind SQL that is not known."""
        return Reach(rows=self.rows, is_unsure=bool(self))

    def has(self, column: str) -> bool:
        return not self.columns.isdisjoint(Reach.of(column).columns)


class ColumnLineage:
    """SQL is read only when it is asked for, which is below a table that has something wrong."""

    def __init__(self, graph: Graph, manifest: Manifest | None, nodes: Mapping[str, str]) -> None:
        """`graph` is of the watched tables, and `nodes` has the dbt id of each that is in the manifest."""
        self._graph, self._manifest, self._nodes = graph, manifest, nodes
        self._tables = {key: name for name, key in nodes.items()}
        self._reached: dict[tuple[str, str | None], dict[str, Reach]] = {}

    def below(self, table: str, column: str | None) -> dict[str, Reach]:
        """The watched tables that are built from a column, or from the rows for None. Upstream first."""
        if (table, column) not in self._reached:
            reached, unwatched = {table: Reach.of(column)}, dict[str, Reach]()
            for name in sorted(self._graph.below(table), key=self._places.__getitem__):
                reached[name] = self._of_table(name, reached, unwatched)
            self._reached[table, column] = {name: reach for name, reach in reached.items() if reach and name != table}
        return self._reached[table, column]

    def above(self, table: str) -> list[str]:
        """Upstream first."""
        return sorted(self._graph.above(table), key=self._places.__getitem__)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self._graph.order())}

    def _of_table(self, name: str, reached: Mapping[str, Reach], unwatched: dict[str, Reach]) -> Reach:
        """Of a table that only `upstream` names, nothing is known but that it is read."""
        key = self._nodes.get(name)
        reach = self._of_model(key, reached, unwatched) if key else Reach()
        by_dbt = self._manifest.graph.above(key, stop_at=self._tables) if key and self._manifest else []
        for parent in self._graph.parents(name):
            if parent in reached and self._nodes.get(parent) not in by_dbt:
                reach |= reached[parent].unread
        return reach

    def _of_model(self, key: str, reached: Mapping[str, Reach], unwatched: dict[str, Reach]) -> Reach:
        reach = Reach()
        for parent in dict.fromkeys(self._read_by(key)):
            if parent not in self._tables and parent not in unwatched:
                unwatched[parent] = self._of_model(parent, reached, unwatched)
            if above := reached.get(self._tables[parent]) if parent in self._tables else unwatched[parent]:
                reach |= self._through(key, parent, above)
        return reach

    def _read_by(self, key: str) -> Iterator[str]:
        """dbt writes an ephemeral model into the SQL of those that use it."""
        assert self._manifest
        nodes = self._manifest.nodes
        for parent in filter(nodes.__contains__, nodes[key].parents):
            yield from [parent] if nodes[parent].relation else self._read_by(parent)

    def _through(self, key: str, parent: str, above: Reach) -> Reach:
        from healthlib.config.dbt.columns import UNNAMED, result_of  # sqlglot is slow to import

        assert self._manifest
        sql, relation = self._manifest.nodes[key].sql, self._manifest.nodes[parent].relation or ""
        if not sql or not (result := result_of(sql, self._manifest.dialect)):
            return above.unread
        parts = tuple(fold(relation).split("."))
        if not (names := [name for name in result.tables if name[-len(parts) :] == parts[-len(name) :]]):
            return above.unread  # it is read in some other way than by its name
        columns, rows = result.built_from(names, above.columns, above.rows)
        grouped = result.grouped(names, above.columns) | result.built_from(names, above.grouped, False)[0]
        named = frozenset(name for name in columns if not name.startswith(UNNAMED))
        return Reach(named, rows, above.is_unsure or named != columns, frozenset(grouped))
