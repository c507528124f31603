"""How a database spells a history."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from healthlib.history.columns import Type


@dataclass(frozen=True)
class HistoryDialect:
    types: Mapping[Type, str]
    quote: Callable[[str], str]  # a column's name
    rows: Callable[[str], str]  # what follows FROM for the rows of one kind, with their columns under their own names
    elements: str  # a relation whose column `element` has each member of the JSON array in the text {0}
    json_value: str  # as text, what the JSON {0} has at the path {1}
