"""The series of a category: the share of each regular value, and the share of values that the last days lacked."""

from collections.abc import Iterator

import numpy as np

from healthlib.checks.auto import excuses
from healthlib.checks.panel import ColumnDays, Mask, Panel
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.windows import count_before
from healthlib.config.windows import LEVEL_DAYS
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import METRICS
from healthlib.model.profiles import Kind
from healthlib.model.series import AUTO, SeriesKey

REGULAR_DAYS = 7  # a value gets a series of its own once it has appeared on this many days


def category_blocks(panel: Panel, regular_days: int) -> Iterator[Block]:
    filled = panel.stacked.basis(METRICS["value_rate"])
    categories = [column for column in panel.columns.values() if column.values[0]]
    shares, regular = {}, []
    for column in categories:
        values, counts = column.values
        regular.append(np.count_nonzero(counts > 0, axis=1) >= regular_days)
        for at in np.flatnonzero(regular[-1]).tolist():
            shares[SeriesKey(AUTO, column.name, "value_rate", values[at])] = counts[at] / filled[column.index]

    def may_be_absent() -> Mask:
        masks = (excuses.of_values(panel, column)[some] for column, some in zip(categories, regular, strict=True))
        return np.concatenate(list(masks))

    if shares:
        rows = filled[[panel.columns[key.column or ""].index for key in shares]]
        tests = np.sum([(count_before(column.values[1] > 0, LEVEL_DAYS) > 0).sum(axis=0) for column in categories], 0)
        value = np.array(list(shares.values()))
        yield Block(METRICS["value_rate"].watched, list(shares), value, rows, tests, excuse=may_be_absent)

    if texts := [column for column in categories if Kind.TEXT in column.kinds]:
        places, passing = [column.index for column in texts], _passing_values(panel)
        keys = [SeriesKey(AUTO, column.name, "new_rate") for column in texts]
        value = np.array([_new_share(column, filled[column.index], passing.get(column.name, [])) for column in texts])
        tests = np.count_nonzero(~np.isnan(value), axis=0).astype(float)
        watch = METRICS["new_rate"].watched
        yield Block(
            watch, keys, value, filled[places], tests, excuse=lambda: excuses.of_totals(panel, "new_rate")[places]
        )


def _new_share(column: ColumnDays, filled: Array, passing: list[str]) -> Array:
    values, counts = column.values
    is_kept = np.any(~np.isnan(counts / filled), axis=0)
    unseen = count_before((counts != 0) & is_kept, LEVEL_DAYS) == 0
    unseen[np.isin(values, passing)] = False
    is_known = is_kept & (count_before(is_kept, LEVEL_DAYS) >= 3)
    return np.where(is_known, 1 - np.nansum(counts * ~unseen, axis=0) / filled, np.nan)


def _passing_values(panel: Panel) -> dict[str, list[str]]:
    """Values that rows have only while they are young are not new."""
    passing: dict[str, list[str]] = {}
    for profile in filter(None, panel.profiles):
        for version in profile.versions[:-1]:
            for was in (was for was in version.columns if was.values and was not in profile.columns):
                passing.setdefault(was.name, []).extend(was.values or ())
    return passing
