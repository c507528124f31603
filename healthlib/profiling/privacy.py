"""Which values may be stored: those of categories, and of the columns in `keep_values`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from healthlib.model import ColumnProfile, Kind

MAX_CATEGORIES = 60
MAX_CODES = 20  # a column of more whole numbers than this is a quantity
REPEATS = 3  # a value that no other day has is kept only if this many rows hold it

_PERSONAL = re.compile(r"\b(e?mail|(tele)?phone|mobile n\w*|address|ip|ssn|iban|passw\w*|secret|token)\b")
_NAME = re.compile(r"(\w*?) ?names?\b")
# A name is taken to be a person's unless it is plainly a thing's.
_THINGS = re.compile(
    "app|brand|browser|campaign|carrier|category|channel|city|class|country|currency|day|department|device|event|"
    "experiment|feature|group|host|item|job|market|method|metric|model|month|os|page|plan|platform|product|provider|"
    "region|screen|segment|service|site|source|stage|state|station|status|step|store|table|team|tier|type|warehouse"
)
_EMAIL = re.compile(r"\S@\S+\.\w")


def screened(days: Sequence[ColumnProfile], earlier: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """A column's newly measured days without the text that may not be stored. `earlier` are recently stored ones."""
    if not _is_category(days, earlier):
        return [_keeping(day, None) for day in days]
    if days[0].kind is not Kind.TEXT:
        return list(days)
    # A category can hold one-off text beside its common values, or fill with it for a day when columns shift.
    days_seen = Counter(value for day in days for value in day.values or ())
    familiar = {value for value, seen in days_seen.items() if seen > 1}
    familiar.update(value for day in earlier for value in day.values or ())

    def kept(values: dict[str, int]) -> dict[str, int]:
        repeating = {value: rows for value, rows in values.items() if rows >= REPEATS or value in familiar}
        return {value: rows for value, rows in repeating.items() if not _EMAIL.search(value)}

    return [_keeping(day, None if day.values is None else kept(day.values)) for day in days]


def _is_category(days: Sequence[ColumnProfile], earlier: Sequence[ColumnProfile]) -> bool:
    """Whether a column holds few values that repeat.

    A single day cannot tell: three customers with twenty order lines each look like a category until the next day
    brings three others.
    """
    if days[0].kind is Kind.BOOLEAN:
        return True
    if _sounds_personal(days[0].name):
        return False
    known = [day for day in earlier if day.metrics.get("cardinality")]
    if known and sum(day.values is not None for day in known) * 2 > len(known):
        return True
    filled = [day for day in days if day.metrics.get("cardinality")]
    most = MAX_CODES if days[0].kind is Kind.INTEGER else MAX_CATEGORIES
    if not filled or median(day.metrics["cardinality"] for day in [*known, *filled]) > most:
        return False
    counts = [day.values for day in filled if day.values]
    if not counts:
        return False
    repeats = median(sum(values.values()) / len(values) for values in counts)
    if len(counts) == 1:
        return repeats >= 5 and len(known) < 3
    days_seen = Counter(value for values in counts for value in values)
    regular = {value for value, seen in days_seen.items() if seen >= max(2, len(counts) / 4)}
    share = median(sum(values[value] for value in regular & set(values)) / sum(values.values()) for values in counts)
    return repeats >= 2 and share >= 0.8


def _sounds_personal(column: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_\d]+", " ", column).lower()
    name = _NAME.search(words)
    return bool(_PERSONAL.search(words) or (name and not _THINGS.fullmatch(name[1])))


def _keeping(day: ColumnProfile, values: dict[str, int] | None) -> ColumnProfile:
    if day.kind is not Kind.TEXT:
        return replace(day, values=values)
    low, high = (end if values and end in values else None for end in (day.min, day.max))
    return replace(day, values=values, min=low, max=high)
