"""Each column's figures within each segment, against the other rows; and each segment's share of the rows."""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from healthlib.checks.auto.series import AUTO
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.within.rule import LOG, PLAIN, SHARE, SIGNED_LOG, Family, Judged, Rule
from healthlib.checks.within.stacking import stacked
from healthlib.model.catalogue import METRICS
from healthlib.model.details import COUNTED, FEWEST_ROWS, Details, values_behind
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Verdict

SEGMENT_RATE = "segment_rate"
MOST_NAMED = 3  # of more faulty segments in one column, only the clearest is named

_SHARE = Rule(SHARE, floor=0.5, is_share=True, wild=1.5, freedom=24, falls=False)
_RULES = {
    **dict.fromkeys(COUNTED, _SHARE),
    "magnitude": Rule(LOG, floor=0.9, stray=8, wild=2, freedom=12),
    "mean_length": Rule(LOG, floor=0.4, stray=4, wild=2),
    "mean_offset": Rule(SIGNED_LOG, floor=0.1, stray=2, wild=2),
    "value_mix": Rule(PLAIN, floor=15, stray=300, wild=3, freedom=7),
}
_ROWS = Rule(SHARE, floor=0.02, relative=0.26, is_share=True, wild=2.5, usual=(0.05, np.inf))


def families(inputs: CheckInputs, wanted: Collection[SeriesKey]) -> Iterator[Family]:
    details = [(each and each.details) or Details() for each in inputs.panel.profiles]
    whole = "", ""  # stands for the rows among the figures, and for all of them among the segments
    figures, segments, grid = stacked(
        [
            ([whole, *each.figure_names], [whole, *each.segment_names], each.segment_grid) if each.segments else None
            for each in details
        ]
    )
    if not segments:
        return
    yield from _row_shares(inputs, segments[1:], ~np.isnan(grid[0, 1:]))
    figures, segments, size, grid = figures[1:], segments[1:], values_behind(figures[1:], grid), grid[1:]
    tests = np.count_nonzero(~np.isnan(grid), axis=(0, 1))
    asked = {(key.metric, key.column) for key in wanted if key.segment}
    for metric, rule in _RULES.items():
        # Most counts are always zero, and can be passed over.
        rows = [
            at
            for at, each in enumerate(figures)
            if each[0] == metric and (each in asked or (grid[at] > 0).any() or (grid[at] < 0).any())
        ]
        keys = [SeriesKey(AUTO, figures[at][1], metric, None, each) for at in rows for each in segments]
        totals = grid[rows] if metric in COUNTED else grid[rows] * size[rows]
        own, others = size[rows, 1:], size[rows, :1] - size[rows, 1:]
        value, rest = totals[:, 1:] / own, (totals[:, :1] - totals[:, 1:]) / others
        is_other = np.array([key.segment and key.segment[0] != key.column for key in keys], bool)[:, None]
        value, rest, own, others = (each.reshape(len(keys), len(details)) for each in (value, rest, own, others))
        value = np.where(is_other & (np.minimum(own, others) >= FEWEST_ROWS), value, np.nan)
        value, rest = (np.exp(each) if metric == "magnitude" else each for each in (value, rest))
        yield Family(rule, keys, value, own * others / (own + others), tests, _explain, rest)


def _row_shares(inputs: CheckInputs, segments: Sequence[tuple[str, str]], seen: np.ndarray) -> Iterator[Family]:
    """These come from the category's stored values, which are exact, and include the smallest."""
    panel, keys, shares = inputs.panel, [], []
    for by in dict.fromkeys(by for by, _ in segments if by in panel.columns):
        is_split = seen[[each[0] == by for each in segments]].any(axis=0)
        values, counts = panel.columns[by].values
        keys += [SeriesKey(AUTO, by, SEGMENT_RATE, None, (by, value)) for value in values]
        shares.append(np.where(is_split, counts / panel.rows, np.nan))
    if keys:
        value = np.concatenate(shares)
        yield Family(_ROWS, keys, value, np.broadcast_to(panel.rows, value.shape), (value > 0).sum(axis=0), _explain)


def findings(outside: Sequence[Judged], day: int, faulty: Callable[[], Collection[str | None]]) -> list[Judged]:
    """A fault in one segment shows in all that overlap it. `faulty` are the columns that are wrong as a whole."""

    def clarity(each: Judged) -> tuple[int, str, float]:
        return (
            list(METRICS).index(each.key.metric) if each.key.metric in COUNTED else len(METRICS),
            each.key.metric,
            -each.evidence[day],
        )

    found, by_column = [], dict[str | None, list[Judged]]()
    for each in sorted(outside, key=clarity):
        by_column.setdefault(None if each.key.metric == SEGMENT_RATE else each.key.column, []).append(each)
    for column, (lead, *others) in by_column.items():
        alike = [lead, *(each for each in others if (each.key.metric, _by(each)) == (lead.key.metric, _by(lead)))]
        if column is None:  # as one share falls, all others rise
            found += [lead] if {lead.key.column, *map(_by, others)}.isdisjoint(faulty()) else []
        elif _by(lead) not in faulty() and (
            column not in faulty() or (len(alike) == 1 and lead.key.metric != "value_mix")
        ):
            found += alike if len(alike) <= MOST_NAMED else [lead]
    return found


def _by(series: Judged) -> str | None:
    return series.key.segment and series.key.segment[0]


def _explain(verdict: Verdict) -> Reason:
    if verdict.metric == SEGMENT_RATE:
        return Reason.of("segment_share")
    if verdict.metric == "value_mix":
        return Reason.of("segment_mix", is_unusual=verdict.severity >= 1)
    return Reason.of("usual")
