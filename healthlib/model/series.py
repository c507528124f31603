"""The key of a series."""

from typing import NamedTuple

from healthlib.model.checks import CheckKind, kind_of
from healthlib.model.records import Rename

AUTO = "auto"

Segment = tuple[tuple[str, str], ...]  # columns, each with the value that the rows have in it


class SeriesKey(NamedTuple):
    """One check on one series: what stays the same when the same thing is wrong on another day."""

    check: str
    column: str | None
    metric: str
    item: str | None = None  # the value whose share it is, or the table or column that it is compared with
    segment: Segment | None = None  # where only some rows count

    @property
    def kind(self) -> CheckKind:
        return kind_of(self.check, self.metric)

    def renamed(self, rename: Rename) -> "SeriesKey":
        if self.item and self.kind.names_a_table:
            return self._replace(item=rename(self.item))
        if self.item and self.kind.names_a_column:
            table, dot, column = self.item.rpartition(".")
            return self._replace(item=rename(table) + dot + column)
        return self
