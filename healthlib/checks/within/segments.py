"""Each column's figures within each segment, against the other rows; and each segment's share of the rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from healthlib.checks.auto import excuses
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.ranges.block import Block
from healthlib.checks.within.signals import MOST_NAMED, Faults, Stray
from healthlib.checks.within.stacking import stacked
from healthlib.model import constants
from healthlib.model.catalogue import METRICS
from healthlib.model.details import AVERAGED, COUNTED, FEWEST_ROWS, Details, values_behind
from healthlib.model.reasons import Reason
from healthlib.model.series import AUTO, SeriesKey
from healthlib.model.verdicts import Verdict
from healthlib.model.watches import Watch

SEGMENT_RATE = "segment_rate"


def _in_a_segment(metric: str) -> Watch:
    """Its rows come in clumps, such as one customer's, so it takes far more to matter."""
    watch = replace(METRICS[metric].watched, creeps=False, at_once=False, noise=None)
    if metric in COUNTED:
        return replace(watch, floor=constants.SEGMENT_SHARE_FLOOR, falls=False)
    floor = constants.SEGMENT_FLOORS * watch.floor
    # A few long texts or late rows move a small segment's average as far as a fault does.
    return replace(watch, floor=floor, leverage=3 * floor, is_quiet=metric == "mean_length")


_WATCHES = {metric: _in_a_segment(metric) for metric in (*COUNTED, *AVERAGED)}


def blocks(inputs: CheckInputs, wanted: Collection[SeriesKey]) -> Iterator[Block]:
    details = [(profile and profile.details) or Details() for profile in inputs.panel.profiles]
    whole = "", ""  # stands for the rows among the figures, and for all of them among the segments
    figures, segments, grid = stacked(
        [
            ([whole, *day.figure_names], [whole, *day.segment_names], day.segment_grid) if day.segments else None
            for day in details
        ]
    )
    if not segments:
        return
    yield from _row_shares(inputs, segments[1:], ~np.isnan(grid[0, 1:]))
    figures, segments, size, grid = figures[1:], segments[1:], values_behind(figures[1:], grid), grid[1:]
    asked = {(key.metric, key.column) for key in wanted if key.segment}
    for metric, watch in _WATCHES.items():
        own_figures = [at for at, figure in enumerate(figures) if figure[0] == metric]
        tests = np.count_nonzero(~np.isnan(grid[own_figures, 1:]), axis=(0, 1)).astype(float)
        # Most counts are always zero, and can be passed over.
        places = [at for at in own_figures if figures[at] in asked or (np.abs(grid[at]) > 0).any()]
        keys = [SeriesKey(AUTO, figures[at][1], metric, None, (segment,)) for at in places for segment in segments]
        totals = grid[places] if metric in COUNTED else grid[places] * size[places]
        own, others = size[places, 1:], size[places, :1] - size[places, 1:]
        value, rest = totals[:, 1:] / own, (totals[:, :1] - totals[:, 1:]) / others
        is_other = np.array([_by(key) != key.column for key in keys], bool)[:, None]
        value, rest, own, others = (array.reshape(len(keys), len(details)) for array in (value, rest, own, others))
        value = np.where(is_other & (np.minimum(own, others) >= FEWEST_ROWS), value, np.nan)
        value, rest = (np.exp(array) if metric == "magnitude" else array for array in (value, rest))
        siblings, rows = [(key.column, _by(key)) for key in keys], own * others / (own + others)
        yield Block(watch, keys, value, rows, tests, others=watch.scale.to(rest), siblings=siblings)


def _row_shares(inputs: CheckInputs, segments: Sequence[tuple[str, str]], seen: np.ndarray) -> Iterator[Block]:
    """These come from the category's stored values, which are exact, and include the smallest."""
    panel, keys, shares = inputs.panel, [], []
    columns = [panel.columns[by] for by in dict.fromkeys(by for by, _ in segments) if by in panel.columns]
    for column in columns:
        is_split = seen[[by == column.name for by, _ in segments]].any(axis=0)
        values, counts = column.values
        keys += [SeriesKey(AUTO, column.name, SEGMENT_RATE, None, ((column.name, value),)) for value in values]
        shares.append(np.where(is_split, counts / panel.rows, np.nan))
    if keys:
        value = np.concatenate(shares)
        yield Block(
            METRICS[SEGMENT_RATE].watched,
            keys,
            value,
            np.broadcast_to(panel.rows, value.shape),
            (value > 0).sum(axis=0),
            excuse=lambda: np.concatenate([excuses.of_values(panel, column) for column in columns]),
        )


def findings(inputs: CheckInputs, outside: Sequence[Stray], day: int, faults: Faults) -> list[Stray]:
    """A fault in one segment shows in all that overlap it, and so does one of a whole column."""

    def clarity(stray: Stray) -> tuple[int, str, float]:
        metric = stray.key.metric
        return list(METRICS).index(metric) if metric in COUNTED else len(METRICS), metric, -stray.evidence[day]

    told, by_column, faulty = [], dict[str | None, list[Stray]](), {key.column for key in faults()}
    for stray in sorted(outside, key=clarity):
        by_column.setdefault(None if stray.key.metric == SEGMENT_RATE else stray.key.column, []).append(stray)
    for column, (lead, *others) in by_column.items():
        alike = [lead, *(x for x in others if (x.key.metric, _by(x.key)) == (lead.key.metric, _by(lead.key)))]
        if column is None:  # as one share falls, all others rise
            told += [lead] if faulty.isdisjoint(_by(stray.key) for stray in (lead, *others)) else []
        elif _by(lead.key) not in faulty and (
            column not in faulty or (len(alike) == 1 and lead.key.metric != "value_mix")
        ):
            told += alike if len(alike) <= MOST_NAMED else [lead]
    return told


def _by(key: SeriesKey) -> str | None:
    return key.segment[0][0] if key.segment else None


def explain(inputs: CheckInputs, verdict: Verdict) -> Reason:
    if verdict.metric == SEGMENT_RATE:
        return Reason.of("segment_share")
    if verdict.metric == "value_mix":
        return Reason.of("segment_mix", is_unusual=verdict.severity >= 1)
    return Reason.of("usual")
