"""Strong relations between two columns: they move together, one determines the other, or one is never above it.

Each is a series under both of its columns, as either may be the one that broke.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import numpy as np

from healthlib.checks.auto.bands import before, middle
from healthlib.checks.auto.series import AUTO
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.within.rule import PLAIN, SHARE, Family, Judged, Rule
from healthlib.checks.within.stacking import stacked
from healthlib.config.windows import LEVEL_DAYS
from healthlib.model.details import PAIR_ROWS, Details
from healthlib.model.profiles import TIMES
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Verdict

STRONG = 0.7
RELATED = 0.8  # of two numbers that correlate less, one is above the other by coincidence

# Rows of a new kind weaken a relation, and a column on the wrong rows ends it.
_STRENGTH = Rule(PLAIN, floor=0.15, loose=0.6, stray=20, freedom=7, rises=False, usual=(STRONG, 1), harm_from=0.5)
_ORDER = Rule(SHARE, floor=0.14, is_share=True, stray=40, wild=2, falls=False, usual=(0, 0.1))
# The plainest to tell come first.
RULES = {"determined_by": _STRENGTH, "determines": _STRENGTH, "above_rate": _ORDER, "below_rate": _ORDER}
RULES |= {"correlation": _STRENGTH}


def families(inputs: CheckInputs, wanted: Collection[SeriesKey]) -> Iterator[Family]:
    panel = inputs.panel
    details = [(each and each.details) or Details() for each in panel.profiles]
    names, _, grid = stacked([(each.paired, each.paired, each.pair_grid) if each.paired else None for each in details])
    if not names or not panel.columns.keys() >= set(names):
        return
    correlation, above, determines, repeats = grid
    correlation = np.abs(np.fmax(correlation, _turned(correlation)))
    columns = [panel.columns[name] for name in names]
    filled = np.array([panel.rows - each.figures["null_count"] for each in columns]) * np.fmin(
        PAIR_ROWS / panel.rows, 1
    )
    size = np.minimum(filled[:, None], filled)
    times = {each.name for each in columns if each.kinds & TIMES}
    related = np.zeros(above.shape, bool) | np.array([name in times for name in names])[:, None]
    some = (correlation >= RELATED).any(axis=-1)
    related[some] |= middle(before(correlation[some], LEVEL_DAYS, slice(0, None))) >= RELATED
    above = np.where(related, above / 1000, np.nan)
    series = {
        "correlation": (correlation, size),
        "determines": (determines, repeats),
        "determined_by": (_turned(determines), _turned(repeats)),
        "above_rate": (above, size),
        "below_rate": (_turned(above), size),
    }
    # A weak relation cannot break, and is no test.
    tests = sum((each >= STRONG).sum(axis=(0, 1)) for each in (correlation, determines, 1 - 40 * above))
    for metric, (value, rows) in series.items():
        kept = (value <= 0.01 if RULES[metric] is _ORDER else value >= STRONG).any(axis=-1)
        for key in wanted:
            if key.metric == metric and key.column in names and key.item in names:
                kept[names.index(key.column), names.index(key.item)] = True
        keys = [SeriesKey(AUTO, names[a], metric, names[b]) for a, b in np.argwhere(kept)]
        yield Family(RULES[metric], keys, value[kept], rows[kept], np.asarray(tests), partial(_explain, times))


def findings(outside: Sequence[Judged], day: int, faulty: Callable[[], Collection[str | None]]) -> list[Judged]:
    """One for each column that broke: that with most broken relations, or both where that does not tell."""
    order = list(RULES)
    broken = sorted(
        (each for each in outside if {each.key.column, each.key.item}.isdisjoint(faulty())),
        key=lambda each: (order.index(each.key.metric), -round(each.limits.centre[day], 1), each.key),
    )
    found: list[Judged] = []
    while broken:
        partners: dict[str | None, set[str | None]] = {}
        for each in broken:
            partners.setdefault(each.key.column, set()).add(each.key.item)
        lead = max(broken, key=lambda each: len(partners[each.key.column]))
        column, other = lead.key.column, lead.key.item
        is_tie = len(partners.get(other, ())) == len(partners[column])
        found += [lead, *[each for each in broken if (each.key.column, each.key.item) == (other, column)][:is_tie]]
        broken = [each for each in broken if column not in (each.key.column, each.key.item)]
    return found


def _turned(grid: np.ndarray) -> np.ndarray:
    return grid.swapaxes(0, 1)


def _explain(times: Collection[str], verdict: Verdict) -> Reason:
    if RULES[verdict.metric] is _ORDER:
        return Reason.of("order", is_time=verdict.column in times)
    is_weaker = (verdict.value or 0) < (verdict.expected or 0)
    return Reason.of("relation", is_broken=is_weaker and verdict.severity >= 1)
