"""Formulas of stored figures, written once in the arithmetic that SQL and Python have in common."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import CodeType

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Stored = Mapping[str, Array]  # one column's stored figures by day, with `row_count`; NaN where unknown

# They do with NaN what every database does with NULL.
_FUNCTIONS: dict[str, Callable[..., object]] = {
    "abs": np.abs,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "coalesce": lambda values, other: np.where(np.isnan(values), other, values),
    "nullif": lambda values, other: np.where(values == other, np.nan, values),
}


@dataclass(frozen=True)
class Arithmetic:
    """The text is the catalogue's own, and never a user's."""

    text: str

    def __call__(self, stored: Stored) -> Array:
        result: Array = eval(self._code, dict(_FUNCTIONS), {name: stored[name] for name in self.figures})
        return result

    def __str__(self) -> str:
        return f"({self.text})"

    @cached_property
    def figures(self) -> list[str]:
        return [name for name in self._code.co_names if name not in _FUNCTIONS]

    @cached_property
    def _code(self) -> CodeType:
        return compile(self.text, "<formula>", "eval")


def ratio(top: object, bottom: object) -> Arithmetic:
    return Arithmetic(f"{top} / nullif({bottom}, 0)")
