"""A day that is still changing is compared with earlier days as they looked at the same age."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import median_low

import numpy as np

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask, Panel
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.expected import Range
from healthlib.checks.ranges.forecast import Forecast
from healthlib.checks.ranges.windows import before, middle
from healthlib.config.windows import LEVEL_DAYS
from healthlib.model import constants
from healthlib.model.arithmetic import Array
from healthlib.model.profiles import DayProfile

LOOKS = 28  # the earlier days whose looks are compared
LOOKS_NEEDED, LOOKS_FOR_ROWS = 7, 3  # what ships or is paid depends on the weekday

SeenIn = Callable[[Panel, Block], Block]  # a block's series in another view of the same days


@dataclass(frozen=True)
class Young:
    """A block's days that are still changing, and how far earlier days lay from their settled values at each age."""

    days: Mask  # (series, day)
    ages: Sequence[int]  # of each day, when it was last measured
    shifts: dict[int, Array]  # by age, as (series, day)
    needed: int
    chance: Array  # how far a figure's own rows may move it, as (series, day)
    judged: slice
    fewest_days: float  # that a baseline must have, where the table is judged before it has learnt

    def settled(self, block: Block) -> Array:
        return np.where(self.days, np.nan, block.baseline)

    def at_their_age(self, expected: Range, needed: Array, excluded: Mask) -> tuple[Range, Array]:
        """The ranges of young days, which need earlier looks where the others need earlier days."""
        least, most, looks = self._shifts(excluded)
        is_young = self.days[:, self.judged]
        at_its_age = {
            "centre": expected.centre + (least + most) / 2,
            "least": expected.centre + least,
            "most": expected.centre + most,
            "below": np.fmax(expected.below, self.chance[:, self.judged]),
            "above": np.fmax(expected.above, self.chance[:, self.judged]),
        }
        figures = {name: np.where(is_young, figure, getattr(expected, name)) for name, figure in at_its_age.items()}
        goes_by_looks = is_young & (expected.known >= np.minimum(needed, self.fewest_days))
        known, run_peak = np.where(goes_by_looks, looks, expected.known), np.where(is_young, 0, expected.run_peak)
        return replace(expected, **figures, known=known, run_peak=run_peak), np.where(
            goes_by_looks, self.needed, needed
        )

    def _shifts(self, excluded: Mask) -> tuple[Array, Array, Array]:
        """The least and the most, and the looks that they rest on, as (series, judged day)."""
        judged = self.judged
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


def forecasts_at_their_age(
    inputs: CheckInputs, blocks: Sequence[Block], masks: Sequence[Mask], seen_in: SeenIn
) -> list[tuple[Forecast, Young | None]]:
    """`masks` have each block's figures that are still changing."""
    return [
        (Forecast(inputs, replace(block, past=young.settled(block)), adjust=young.at_their_age), young)
        if young
        else (Forecast(inputs, block), None)
        for block, young in zip(blocks, _young_days(inputs, blocks, masks, seen_in), strict=True)
    ]


def _young_days(
    inputs: CheckInputs, blocks: Sequence[Block], masks: Sequence[Mask], seen_in: SeenIn
) -> list[Young | None]:
    """For each block; None where all of its days are settled."""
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
        needed, fewest_days = (
            LOOKS_NEEDED if block.metric.kinds or block.metric.is_custom else LOOKS_FOR_ROWS,
            1 if inputs.table.is_judged_early else np.inf,
        )
        chance = constants.SIGMAS * block.chance
        found.append(Young(mask, inputs.ages, shifts, needed, chance, inputs.judged, fewest_days))
    return found


def awaiting_rows(inputs: CheckInputs, blocks: Sequence[Block]) -> list[Block]:
    """A value may lack as many rows as are yet to come: those of one source often come together."""
    to_come = _rows_to_come(inputs)

    def excusing(block: Block) -> Block:
        return replace(block, excuse=lambda: block.excused | is_awaited(block))

    def is_awaited(block: Block) -> Mask:
        return np.abs(middle(before(block.value, LEVEL_DAYS)) - block.value) < to_come

    return [excusing(block) if block.metric.per_value and to_come.any() else block for block in blocks]


def _rows_to_come(inputs: CheckInputs) -> Array:
    """For each day, the share of their rows that earlier days went on to gain or lose from its age on."""
    shares = np.zeros(len(inputs.panel.days))
    for day in np.flatnonzero(inputs.still_changing(None)).tolist():
        earlier = []
        for profile in filter(None, inputs.panel.profiles[max(day - LOOKS, 0) : day]):
            ages = [inputs.table.age(profile.day, version.measured_at) for version in profile.versions]
            rows = [each.row_count for each, age in zip(profile.versions, ages, strict=True) if age >= inputs.ages[day]]
            if any(rows) and inputs.table.age(profile.day, profile.versions[0].since) <= inputs.ages[day] < ages[-1]:
                earlier.append(1 - min(rows) / max(rows))
        shares[day] = median_low(earlier or [0])
    return shares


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
