"""Which of a custom metric's groups are told, where many are wrong on one day."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from healthlib.checks.results import ALERT, OK, SKIPPED, CheckResult
from healthlib.checks.within.signals import MOST_NAMED
from healthlib.model.arithmetic import Array

MOST_TOLD = 10  # findings of a day


def told_once(results: Sequence[CheckResult]) -> list[CheckResult]:
    """The groups that went off last, and of those the furthest. Where most are, and the whole tells of it, none."""
    wholes, groups = ([each for each in results if bool(each.segment) == is_group] for is_group in (False, True))
    if not groups:
        return wholes
    status = np.array([result.status for result in groups])
    fired, nothing = status == ALERT, np.zeros(status.shape[1], bool)
    noticed = np.array([nothing if result.notices is None else result.notices for result in groups])
    outside = np.where(fired.any(axis=0), fired, noticed)
    distances = np.nan_to_num([_distance(result) for result in groups], nan=np.inf)
    last_inside = np.maximum.accumulate(np.where(outside, -1, np.arange(status.shape[1])), axis=1)
    places = np.argsort(np.lexsort((-distances, -last_inside, ~outside), axis=0), axis=0)
    are_most = outside.sum(axis=0) > np.maximum((fired | (status == OK)).sum(axis=0) / 2, MOST_NAMED)
    is_told = outside & (places < np.where(fired, MOST_TOLD, MOST_NAMED))
    for whole in wholes:
        is_told &= ~(are_most & (whole.status == ALERT))
    status = np.where(fired & ~is_told, SKIPPED, status).astype(np.int8)
    return wholes + [replace(x, status=status[at], notices=noticed[at] & is_told[at]) for at, x in enumerate(groups)]


def _distance(result: CheckResult) -> Array:
    """From its usual value, or else from its limit."""
    mark = next((each for each in (result.expected, result.low, result.high) if each is not None), 0)
    distance: Array = np.abs(result.value - mark)
    return distance
