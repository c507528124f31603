"""The smallest fault that a rule would catch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from healthlib import phrases
from healthlib.checks.panel import Mask
from healthlib.checks.results import ALERT, OK, CheckResult
from healthlib.checks.tuning.settings import Setting
from healthlib.config.values import parse_limit
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import Unit, metric_of

POWER_DAYS = 0.9  # a fault counts as caught if it would be on this share of days

_SHARES = np.concatenate([np.arange(1, 10) / 1000, np.arange(1, 101) / 100])
_FACTORS = np.concatenate([_SHARES, np.geomspace(1.1, 1e4, 100)])
_AMOUNTS = np.concatenate([np.arange(1, 100), np.rint(np.geomspace(100, 1e9, 200))])


@dataclass(frozen=True)
class Power:
    """The smallest fault that would have been caught on nine days in ten; None where none would."""

    fall: float | None  # a share of the value; for a rate its points; for a series that is mostly 0, an amount
    rise: float | None
    sentence: str


@np.errstate(all="ignore")
def power_of(setting: Setting, results: Sequence[CheckResult], fine: Mask) -> tuple[Power, bool]:
    """Plant faults of growing size in each ordinary day in turn. With it comes whether the rule misses them all."""
    metric, results = metric_of(setting.metric), [each for each in results if not each.segment] or results
    is_rate, period = metric.unit is Unit.SHARE, results[0].days.period.name if results else "day"
    days = [(result, np.isin(result.status, (OK, ALERT)) & fine & np.isfinite(result.value)) for result in results]
    if metric.is_custom and setting.rule == "limit":  # it is sharp for the group that is nearest to it
        days = sorted(days, key=lambda each: _gap(*each))[:1]
    if metric.within:  # most of its series are too weak or too small to break, so the steadiest stands for it
        days = sorted(days, key=lambda each: _width(*each))[:1]
    op = parse_limit(setting.alert_if).op if setting.rule == "limit" else ""
    if op and results and (op == "=" or (results[0].low is None and results[0].high is None)):
        return Power(None, None, "The power of such a condition is not worked out."), False
    if not any(usable.any() for _, usable in days):
        return Power(None, None, f"No {period} could be judged, so its power is unknown."), False
    value = np.concatenate([result.value[usable] for result, usable in days])
    # A share of nothing is no fault.
    by_amount = not is_rate and (bool(setting.row_rule) or not np.median(np.abs(value)))

    def smallest(side: str, sizes: Array, sign: int) -> float | None:
        end = np.concatenate([_edge(result, side)[usable] for result, usable in days])
        change = sizes[:, None] * (1 if is_rate or by_amount else np.abs(value))
        planted = value + sign * (np.floor(change + 1e-9) if metric.unit is Unit.COUNT else change)
        if metric.unit in (Unit.SHARE, Unit.COUNT):
            planted = np.clip(planted, 0, 1 if is_rate else np.inf)
        caught = (sign * (planted - end) > 0) | ((planted == end) & (planted != value) & (op in ("<=", ">=")))
        enough = np.flatnonzero(caught.mean(axis=1) >= POWER_DAYS)
        return float(sizes[enough[0]]) if len(enough) else None

    def words(size: float, sign: int) -> str:
        if setting.row_rule:
            return phrases.plural(size, "more failing row")
        if is_rate and metric.condition is not None:
            return f"{phrases.percent(size)} {'more' if sign > 0 else 'fewer'} {metric.counted}"
        if is_rate:
            return f"a {'rise' if sign > 0 else 'fall'} of {100 * size:g} points"
        return f"a {'rise' if sign > 0 else 'drop'} of {phrases.number(size) if by_amount else phrases.percent(size)}"

    fall = smallest("low", _AMOUNTS if by_amount else _SHARES, -1)
    rise = smallest("high", _AMOUNTS if by_amount else _SHARES if is_rate else _FACTORS, 1)
    faults = [words(size, sign) for size, sign in ((fall, -1), (rise, 1))[:: -1 if is_rate else 1] if size]
    if not faults:
        return Power(None, None, f"No fault, however large, would have been caught on nine {period}s in ten."), True
    return Power(fall, rise, f"It would have caught {' or '.join(faults)} on nine {period}s in ten."), False


def _edge(result: CheckResult, side: str) -> Array:
    """From which a figure is a finding on that side. A notice catches nothing."""
    end, alert = (result.low, result.alert_low) if side == "low" else (result.high, result.alert_high)
    if end is None:
        return np.full(len(result.status), np.nan)
    return end if alert is None else alert


def _width(result: CheckResult, usable: Mask) -> float:
    end = result.high if result.low is None else result.low
    if end is None or result.expected is None or not usable.any():
        return np.inf
    return float(np.median(np.abs(end - result.expected)[usable]))


def _gap(result: CheckResult, usable: Mask) -> float:
    end = result.high if result.low is None else result.low
    return float(np.median(np.abs(end - result.value)[usable])) if end is not None and usable.any() else np.inf
