"""A day that is still changing is compared with earlier days as they looked at the same age."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from healthlib.checks.auto.bands import before
from healthlib.checks.auto.changes import seen_in
from healthlib.checks.auto.series import Block
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask, Panel
from healthlib.model.arithmetic import Array
from healthlib.model.profiles import DayProfile

LOOKS = 28  # the earlier days whose looks are compared
LOOKS_NEEDED, LOOKS_FOR_ROWS = 7, 3  # what ships or is paid depends on the weekday


class Young(NamedTuple):
    """A block's days that are still changing, and how far earlier days lay from their settled values at each age."""

    days: Mask  # (series, day)
    ages: Sequence[int]  # of each day, when it was last measured
    shifts: dict[int, Array]  # by age, as (series, day)
    needed: int

    def limits(self, excluded: Mask, judged: slice) -> tuple[Array, Array, Array]:
        """The least and the most shift, and the looks that they rest on, as (series, judged day)."""
        low, high, known = np.zeros((3, *self.days[:, judged].shape))
        for position in np.flatnonzero(self.days[:, judged].any(axis=0)).tolist():
            day = slice(judged.start + position, judged.start + position + 1)
            # Within a day of the same age, it may be as far on as earlier ones were a day later.
            age = self.ages[day.start]
            same, older = (
                before(np.where(excluded, np.nan, self.shifts.get(each, np.nan)), LOOKS, day)[:, 0]
                for each in (age, age + 1)
            )
            both = np.concatenate([same, older], axis=-1)
            low[:, position], high[:, position] = np.fmin.reduce(both, axis=-1), np.fmax.reduce(both, axis=-1)
            known[:, position] = (~np.isnan(same)).sum(axis=-1)
        return low, high, known


def young_days(inputs: CheckInputs, blocks: Sequence[Block]) -> list[Young | None]:
    """For each block; None where all of its days are settled."""
    masks = [np.array([inputs.still_changing(key.column) for key in block.keys]) for block in blocks]
    wanted = {inputs.ages[day] for mask in masks for day in np.flatnonzero(mask.any(axis=0)).tolist()}
    panels = _panels(inputs, {age + more for age in wanted for more in (0, 1)})
    found: list[Young | None] = []
    for block, mask in zip(blocks, masks, strict=True):
        if not mask.any():
            found.append(None)
            continue
        settled = np.where(mask, np.nan, block.scaled)
        for position in np.flatnonzero(mask.any(axis=0)).tolist():  # such a day goes by the same weekday before it
            settled[:, position] = np.where(mask[:, position], settled[:, position - 7], settled[:, position])
        shifts = {age: seen_in(panel, block).scaled - settled for age, panel in panels.items()}
        found.append(Young(mask, inputs.ages, shifts, LOOKS_NEEDED if block.metric.kinds else LOOKS_FOR_ROWS))
    return found


def _panels(inputs: CheckInputs, ages: set[int]) -> dict[int, Panel]:
    table = inputs.table
    looks: dict[int, list[DayProfile]] = {age: [] for age in ages}
    for profile in filter(None, inputs.panel.profiles[-LOOKS - max(ages, default=0) - 7 :] if ages else ()):
        for version in reversed(
            inputs.example_versions(profile)
        ):  # of two looks at one age, the earlier is the one to keep
            first, last = (table.age(profile.day, each) for each in (version.since, version.measured_at))
            for age in ages.intersection(range(first, last + 1)):
                looks[age].append(version)
    return {age: Panel(table, profiles, inputs.panel.days) for age, profiles in looks.items()}
