"""Harm never becomes normal by itself: its days stay out of the baseline of the series that is wrong.

Each day is judged against the days before it, so which days are left out is found in order, as daily runs would have.
The alert command stores them, for the days that later evaluations look back on and do not judge again.
"""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import numpy as np

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.model.arithmetic import Array
from healthlib.model.series import SeriesKey
from healthlib.model.watches import Harm, Watch


class Judged(Protocol):
    @property
    def excluded(self) -> Mask:
        """The (series, day) that these verdicts keep out of baselines."""


J = TypeVar("J", bound=Judged)


def is_harm(watch: Watch, change: Array) -> Mask:
    """`change` is on the metric's scale."""
    fall, rise = (direction in watch.harm for direction in (Harm.FALL, Harm.RISE))
    return ((change < -watch.harm_from) & fall) | ((change > watch.harm_from) & rise)


def known_exclusions(inputs: CheckInputs, keys: Sequence[SeriesKey]) -> Mask:
    """What earlier runs left out, as (series, day), less what has been accepted since."""
    found = np.zeros((len(keys), len(inputs.panel.days)), bool)
    for row, key in enumerate(keys if inputs.excluded else ()):
        if ranges := inputs.excluded.get(key):
            found[row] |= inputs.panel.mask(ranges) & ~inputs.accepted(key)
    return found


def harmed_beside(inputs: CheckInputs, keys: Sequence[SeriesKey]) -> Mask:
    """The judged days on which another figure of the same column, or of whole rows, is known to be harmed.

    What else is unusual there is its echo. If doubled rows became usual, their repair would look like a loss.
    """
    found = np.zeros((len(keys), len(inputs.days)), bool)
    for harmed, days in inputs.excluded.items():
        beside = [each != harmed and (each.check, each.column) == (harmed.check, harmed.column) for each in keys]
        if any(beside):
            found[beside] |= inputs.panel.mask(days)[inputs.judged]
    return found


def exclusions(inputs: CheckInputs, keys: Sequence[SeriesKey], seen: Mask, harm: Mask, clear: Mask) -> Mask:
    """The days to leave out, given the verdicts on the judged days: which have one, are harm, and are clearly so."""
    found, judged = known_exclusions(inputs, keys), inputs.judged
    if not inputs.watched.any():
        return found
    for row in np.flatnonzero(harm.any(axis=1) | found.any(axis=1)).tolist():
        harmful, had_value = found[row].copy(), np.ones_like(inputs.watched)
        harmful[judged], had_value[judged] = harm[row], seen[row]
        lasting = found[row] | follows(harmful, had_value)
        harmful &= (inputs.watched | found[row]) & ~inputs.accepted(keys[row])
        found[row, judged] = np.where(seen[row], harmful[judged] & (clear[row] | lasting[judged]), found[row, judged])
    return found


def in_order(excluded: Mask, judge: Callable[[Mask], J]) -> J:
    """Judge again until the days that are left out agree with the verdicts. Each round settles at least one day."""
    for _ in range(excluded.shape[-1]):
        found = judge(excluded)
        if np.array_equal(found.excluded, excluded):
            break
        excluded = found.excluded
    return found


def follows(flags: Mask, had_value: Mask) -> Mask:
    """For each day, whether the flag was set on the last earlier day that had a value or the flag."""
    positions = np.maximum.accumulate(np.where(had_value | flags, np.arange(flags.shape[-1]), 0), axis=-1)
    found = np.zeros_like(flags)
    found[..., 1:] = np.take_along_axis(flags, positions, axis=-1)[..., :-1]
    return found
