"""A past that is revised again and again, as its people have said that it should be."""

import math
from collections.abc import Sequence
from datetime import date

from healthlib.checks.whole_table.damage import summed
from healthlib.config.windows import WINDOW
from healthlib.model.days import Period
from healthlib.model.tables import Damage

MARGIN = 1.5


def beyond_habit(parts: Sequence[Damage], accepted: Sequence[Damage], due: date, period: Period) -> list[Damage]:
    """Without what is like two changes that were accepted of late, and neither much larger nor on many more days."""
    recent = [each for each in accepted if period.between(each.noticed, due) <= WINDOW]

    def is_usual(damage: Damage) -> bool:
        alike = [each for each in recent if _kind(each) == _kind(damage)]
        has_gone_this_way = any((each.after > each.before) == (damage.after > damage.before) for each in alike)
        as_large = (each for each in alike if _size(damage) <= MARGIN * _size(each))
        as_wide = {each.noticed for each in as_large if _days(damage) <= MARGIN * _days(each)}
        return has_gone_this_way and len(as_wide) > 1

    usual = {damage.series_key for damage in summed(parts, period) if is_usual(damage)}
    return [part for part in parts if part.series_key not in usual]


def _kind(damage: Damage) -> object:
    """A group's figures are revised together, whichever of its columns shows it."""
    return damage.segment or damage.series_key


def _size(damage: Damage) -> float:
    """A sum's change is a factor. Other figures, such as a share of nulls, may have been 0."""
    if damage.metric != "sum":
        return abs(damage.after - damage.before)
    return abs(math.log(damage.after / damage.before)) if damage.before * damage.after > 0 else math.inf


def _days(damage: Damage) -> int:
    return sum(map(len, damage.days))
