"""Hours whose rows are missing, and a day whose rows came at other hours than usual."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.windows import middle
from healthlib.checks.within.signals import Faults, Stray
from healthlib.config.windows import WINDOW
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import METRICS
from healthlib.model.days import DAY, instant
from healthlib.model.reasons import Reason
from healthlib.model.series import AUTO, SeriesKey
from healthlib.model.verdicts import Verdict
from healthlib.model.watches import hours_between

HOURS_RATE, MEAN_HOUR = "hours_rate", "mean_hour"
BUSY_HOURS = 4  # rows in fewer hours come in batches, and a batch may be a little late
EVEN = 0.05  # rows whose centre on the clock's face is this near its middle have no mean hour

_SPANS = [(start, start + length) for length in (1, 2, 3, 4, 6, 9, 12) for start in range(25 - length)]
_KEYS = [SeriesKey(AUTO, None, HOURS_RATE, f"{start:02}:00 to {end:02}:00") for start, end in _SPANS]


def blocks(inputs: CheckInputs, wanted: Collection[SeriesKey]) -> Iterator[Block]:
    if not any(each and each.hours for each in inputs.panel.profiles):
        return
    shares, rows = _shares(inputs), inputs.panel.rows
    totals = np.concatenate([np.zeros((1, len(rows))), np.cumsum(shares, axis=0)])
    starts, ends = np.array(_SPANS).T
    spans = totals[ends] - totals[starts]
    yield Block(
        METRICS[HOURS_RATE].watched,
        _KEYS,
        spans,
        np.broadcast_to(rows, spans.shape),
        np.full(len(rows), 24),
        siblings=[None] * len(_KEYS),
    )
    centre = np.exp(2j * np.pi * (np.arange(24) + 0.5) / 24) @ shares
    mean = np.where(np.abs(centre) < EVEN, np.nan, np.angle(centre) * 12 / np.pi % 24)
    yield Block(
        METRICS[MEAN_HOUR].watched, [SeriesKey(AUTO, None, MEAN_HOUR)], mean[None], rows[None], np.ones(len(rows))
    )


def findings(inputs: CheckInputs, outside: Sequence[Stray], day: int, faults: Faults) -> list[Stray]:
    """A shift empties some hours, and a gap moves the mean. Only the cause is told."""
    gaps = sorted((each for each in outside if each.key.metric == HOURS_RATE), key=lambda each: -each.evidence[day])
    for mean in (each for each in outside if each.key.metric == MEAN_HOUR):
        if not gaps or _is_shift(inputs, inputs.judged.start + day, mean.change(day)):
            return [mean]
    return gaps[:1]


def _is_shift(inputs: CheckInputs, at: int, hours: float) -> bool:
    """Undoing it restores the usual day."""
    shares = _shares(inputs)
    usual, undone = middle(shares[:, max(at - WINDOW, 0) : at]), np.roll(shares[:, at], -round(hours))
    return bool(np.abs(undone - usual).sum() < np.abs(shares[:, at] - usual).sum() / 2)


@np.errstate(all="ignore")
def _shares(inputs: CheckInputs) -> Array:
    """(hour, day). A day on which the clocks skip an hour is not judged."""
    panel, zone = inputs.panel, inputs.table.zone
    hours = np.array([(each and each.hours) or [np.nan] * 24 for each in panel.profiles], float).T
    is_short = np.diff([instant(day, zone).timestamp() for day in (*panel.days, panel.days.last + DAY)]) < 86400
    return np.where(is_short | ((hours > 0).sum(axis=0) < BUSY_HOURS), np.nan, hours / panel.rows)


def explain(inputs: CheckInputs, verdict: Verdict) -> Reason:
    if verdict.metric == HOURS_RATE:
        return Reason.of("hours_share")
    change = hours_between(verdict.expected or 0, verdict.value or 0)
    has_moved = abs(change) >= METRICS[MEAN_HOUR].watched.floor
    if has_moved and not _is_shift(inputs, inputs.panel.position(verdict.day), change):
        return Reason.of("hours_spread")
    return Reason.of("hours_shift")
