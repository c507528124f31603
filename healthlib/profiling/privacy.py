"""Which values may be stored: those of categories, and of the columns in `keep_values`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from healthlib.model import ColumnProfile, Kind

MAX_CATEGORIES = 60
MAX_CODES = 20  # a column of more whole numbers than this is a quantity

_PERSON = "first|last|middle|full|given|family|sur|user|customer|client|contact|person|patient|employee|member|owner"
_PERSONAL_COLUMN = re.compile(
    rf"(^|[^a-z])(e?mail|phone|mobile_?n[a-z]*|address|ssn|iban|passw[a-z]*|secret|token|({_PERSON})[ _.]?names?)"
    r"($|[^a-z])|(^|\.)name$"
)
_EMAIL = re.compile(r"\S@\S+\.\w")


def is_category(days: Sequence[ColumnProfile], earlier: Sequence[ColumnProfile]) -> bool:
    """Whether a column holds few values that repeat, going by newly measured days and by those stored before.

    A single day cannot tell: three customers with twenty order lines each look like a category until the next day
    brings three others.
    """
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", days[0].name).lower().strip()
    if days[0].kind is Kind.BOOLEAN:
        return True
    if _PERSONAL_COLUMN.search(name):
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


def screened(day: ColumnProfile, category: bool) -> ColumnProfile:
    """The profile without the text that may not be stored."""
    values = day.values if category else None
    if day.kind is not Kind.TEXT:
        return replace(day, values=values)
    # A category can fill with personal text for a day, as when columns shift. Such values do not repeat.
    if values and len(values) > 10 and sum(values.values()) < 2 * len(values):
        values = {value: count for value, count in values.items() if count > 2}
    if values:
        values = {value: count for value, count in values.items() if not _EMAIL.search(value)}
    low, high = (end if values and end in values else None for end in (day.min, day.max))
    return replace(day, values=values, min=low, max=high)
