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
    """Without what is like two changes that were accepted of late, and not much larger than the smaller of them."""
    recent = [each for each in accepted if period.between(each.noticed, due) <= WINDOW]

    def is_usual(damage: Damage) -> bool:
        alike = [each for each in sorted(recent, key=_size) if _kind(each) == _kind(damage)]
        sizes = sorted({each.noticed: _size(each) for each in alike}.values())
        has_gone_this_way = any((each.after > each.before) == (damage.after > damage.before) for each in alike)
        return has_gone_this_way and len(sizes) > 1 and _size(damage) <= MARGIN * sizes[-2]

    usual = {damage.series_key for damage in summed(parts, period) if is_usual(damage)}
    return [part for part in parts if part.series_key not in usual]


def _kind(damage: Damage) -> object:
    """A group's figures are revised together, whichever of its columns shows it."""
    return damage.segment or damage.series_key


def _size(damage: Damage) -> float:
    """Of all its days. A sum's change is a factor, but other figures, such as a share of nulls, may have been 0."""
    change = damage.after - damage.before
    if damage.metric == "sum":
        change = math.log(damage.after / damage.before) if damage.before * damage.after > 0 else math.inf
    return abs(change) * sum(map(len, damage.days))
