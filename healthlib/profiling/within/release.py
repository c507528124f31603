"""What may be stored of a day's details."""

from collections.abc import Sequence

import numpy as np

from healthlib.model.details import AVERAGED, FEWEST_ROWS, PAIR_ROWS, Details, Segment, details_of, values_behind
from healthlib.model.profiles import DayProfile
from healthlib.profiling.targets import Target
from healthlib.profiling.within.choice import Known, may_repeat
from healthlib.profiling.within.query import Sampled

MOST_REPEATED = 0.8  # equal rows are sampled together, so that a sample of very few different ones says nothing


def released_details(profile: DayProfile, sampled: Sampled, known: Known, splits: Sequence[Target]) -> Details | None:
    if profile.row_count > PAIR_ROWS and profile.metrics.get("repeated_rows", 0) > MOST_REPEATED * profile.row_count:
        return None
    choice = sampled.choice
    segments = [each for split in splits for each in _segments(profile, sampled, known, split)]
    figures = [(metric, target.column.name) for metric, target in choice.figures]
    grid = np.array([sampled.whole, *map(sampled.segments.get, segments)]).T
    if segments:
        is_average = np.array([[metric in AVERAGED] for metric, _ in figures], bool).reshape(-1, 1)
        grid[1:][is_average & (values_behind(figures, grid) < FEWEST_ROWS)] = np.nan
    # A day is stored alike, whichever days it was measured with.
    paired, repeating = [each.column.name for each in choice.paired], {x.name for x in profile.columns if may_repeat(x)}
    sampled.pairs[2:, [name not in repeating for name in paired]] = np.nan
    found = details_of(segments, figures, grid, paired, sampled.pairs)
    # Where all was measured at once, some columns have only now turned out to be private.
    targets = {*choice.paired, *(target for metric, target in choice.figures if metric != "null_rate")}
    private = {each.column.name for each in targets if known.is_private(each)}
    return found.without(private) if private else found


def _segments(profile: DayProfile, sampled: Sampled, known: Known, split: Target) -> list[Segment]:
    """A chosen column's segments are among its stored values. A named one need be no category, and is screened here."""
    name = split.column.name
    values = {value: int(cells[0]) for (by, value), cells in sampled.segments.items() if by == name}
    if sampled.choice.named:
        day = {"name": name, "kind": split.column.kind, "values": values}
        allowed = set() if known.policy.mark([day]) else values.keys() - known.policy.strays(day)
    else:
        allowed = {value for each in profile.columns if each.name == name for value in each.values or ()}
    return [(name, value) for value in sorted(values.keys() & allowed)]
