"""How a database spells a history."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from healthlib.history.columns import Type


@dataclass(frozen=True)
class HistoryDialect:
    types: Mapping[Type, str]
    quote: Callable[[str], str]  # a column's name
    rows: Callable[[str], str]  # what follows FROM for the rows of one kind, with their columns under their own names
