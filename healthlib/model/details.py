"""What is measured within a day, beside each column's totals."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Details:
    pass
