"""Strong relations between two columns: they move together, one determines the other, or one is never above it.

Each is a series under both of its columns, as either may be the one that broke.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.windows import before, middle
from healthlib.checks.within.signals import Faults, Stray
from healthlib.checks.within.stacking import stacked
from healthlib.config.windows import LEVEL_DAYS
from healthlib.model.catalogue import METRICS, STRONG
from healthlib.model.details import PAIR_ROWS, Details
from healthlib.model.profiles import TIMES
from healthlib.model.reasons import Reason
from healthlib.model.series import AUTO, SeriesKey
from healthlib.model.verdicts import Verdict

RELATED = 0.8  # of two numbers that correlate less, one is above the other by coincidence

_ORDERS = ("above_rate", "below_rate")
RELATIONS = ("determined_by", "determines", *_ORDERS, "correlation")  # the plainest first


def blocks(inputs: CheckInputs, wanted: Collection[SeriesKey]) -> Iterator[Block]:
    panel = inputs.panel
    details = [(each and each.details) or Details() for each in panel.profiles]
    names, _, grid = stacked([(each.paired, each.paired, each.pair_grid) if each.paired else None for each in details])
    if not names or not panel.columns.keys() >= set(names):
        return
    correlation, above, determines, repeats = grid
    correlation = np.abs(np.fmax(correlation, _turned(correlation)))
    columns = [panel.columns[name] for name in names]
    sampled = np.fmin(PAIR_ROWS / panel.rows, 1)
    filled = sampled * np.array([panel.rows - column.figures["null_count"] for column in columns])
    # How two columns go together rests on the rows that differ from the most: three cancelled flights, and not all 600.
    differing = np.fmin(filled, 2 * (filled - sampled * np.array([column.figures["top_count"] for column in columns])))
    size, telling = np.minimum(filled[:, None], filled), np.minimum(differing[:, None], differing)
    times = {each.name for each in columns if each.kinds & TIMES}
    related = np.zeros(above.shape, bool) | np.array([name in times for name in names])[:, None]
    some = (correlation >= RELATED).any(axis=-1)
    related[some] |= middle(before(correlation[some], LEVEL_DAYS)) >= RELATED
    above = np.where(related, above / 1000, np.nan)
    series = {
        "correlation": (correlation, telling),
        "determines": (determines, np.minimum(repeats, telling)),
        "determined_by": (_turned(determines), np.minimum(_turned(repeats), telling)),
        "above_rate": (above, size),
        "below_rate": (_turned(above), size),
    }
    # A weak relation cannot break, and is no test.
    tests = sum((each >= STRONG).sum(axis=(0, 1)) for each in (correlation, determines, 1 - 40 * above))
    for metric, (value, rows) in series.items():
        kept = (value <= 0.01 if metric in _ORDERS else value >= STRONG).any(axis=-1)
        for key in wanted:
            if key.metric == metric and key.column in names and key.item in names:
                kept[names.index(key.column), names.index(key.item)] = True
        keys = [SeriesKey(AUTO, names[a], metric, names[b]) for a, b in np.argwhere(kept)]
        # Where rows come in clumps, such as one patient's, a column determines another by chance, and then does not.
        siblings = None if metric == "correlation" else [key.column for key in keys]
        yield Block(METRICS[metric].watched, keys, value[kept], rows[kept], np.asarray(tests), siblings=siblings)


def findings(inputs: CheckInputs, outside: Sequence[Stray], day: int, faults: Faults) -> list[Stray]:
    """One for each column that broke: that with most broken relations, or both where that does not tell."""
    faulty = {key.column for key in faults()}
    broken = sorted(
        (each for each in outside if {each.key.column, each.key.item}.isdisjoint(faulty)),
        key=lambda each: (RELATIONS.index(each.key.metric), -round(each.usual(day), 1), each.key),
    )
    found: list[Stray] = []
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


def explain(inputs: CheckInputs, verdict: Verdict) -> Reason:
    if verdict.metric in _ORDERS:
        return Reason.of("order", is_time=bool(inputs.panel.columns[verdict.column or ""].kinds & TIMES))
    is_weaker = (verdict.value or 0) < (verdict.expected or 0)
    return Reason.of("relation", is_broken=is_weaker and verdict.severity >= 1)
