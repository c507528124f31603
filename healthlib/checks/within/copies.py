"""A day whose rows are those of an earlier day, under a new date and perhaps with new ids.

The columns' stored figures are its fingerprint, so nothing more is measured.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.windows import before
from healthlib.checks.within.signals import Faults, Stray
from healthlib.config.windows import LEVEL_DAYS
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import FRACTIONS, METRICS
from healthlib.model.profiles import TIMES, Kind
from healthlib.model.reasons import Reason
from healthlib.model.series import AUTO, SeriesKey
from healthlib.model.verdicts import Status, Verdict

BITS = 20  # figures that agree in less than this may do so by chance
MANY_IDS = 200  # whole numbers that all differ

_FIGURES = ("null_count", "cardinality", "top_count", "duplicate_values", "sum", "size_sum", "length_squares")


def blocks(inputs: CheckInputs, wanted: Collection[SeriesKey]) -> Iterator[Block]:
    panel = inputs.panel
    if not inputs.table.time_column or not panel.columns:
        return  # a table that is measured whole need not change
    is_copy = np.where(panel.rows > 0, (_shares(inputs) == 1).any(axis=1), np.nan)[None]
    ones = np.ones_like(is_copy)
    yield Block(METRICS["copied_rate"].watched, [SeriesKey(AUTO, None, "copied_rate")], is_copy, ones, ones[0])


def _shares(inputs: CheckInputs) -> Array:
    """(day, earlier day): the share of the columns that have the same figures, apart from times and ids."""
    panel, figures = inputs.panel, inputs.panel.stacked
    kinds = [column.kinds for column in panel.columns.values()]
    is_time, is_fraction, is_whole = (
        np.array([[bool(own & some)] for own in kinds]) for some in (TIMES, FRACTIONS, {Kind.INTEGER})
    )
    ignored = np.array([[inputs.table.ignores(name, "copied_rate")] for name in panel.columns])
    distinct, filled = figures["cardinality"], panel.rows - figures["null_count"]
    is_unique = (distinct == filled) & ~is_fraction
    counts_up = is_unique & is_whole & (figures["max"] - figures["min"] < 2 * distinct)
    telling = (distinct > 1) & ~is_time & ~counts_up & ~ignored
    # Each figure that is free to vary does so by about the root of the rows.
    free = np.minimum(distinct - 1, np.where(np.isnan(figures["sum"]), 2 * ~is_unique, 8))
    bits = np.where(telling, free * np.log2(filled) / 2, 0)
    mark = np.sum([np.nan_to_num(np.arcsinh(figures[name])) * np.sqrt(at) for at, name in enumerate(_FIGURES, 2)], 0)
    same = (np.abs(before(mark, LEVEL_DAYS) - mark[..., None]) < 1e-10) & telling[..., None]
    same &= before(panel.rows, LEVEL_DAYS) == panel.rows[:, None]
    # Ids may be new. A few whole numbers that all differ are no ids, unless they begin where that day's ended.
    is_plainly_id = is_unique & (~is_whole | (distinct > MANY_IDS))
    begins_after = is_unique[..., None] & (figures["min"][..., None] > before(figures["max"], LEVEL_DAYS))
    is_id = is_plainly_id[..., None] | begins_after
    compared = same | (telling[..., None] & ~is_id)
    return np.where((same * bits[..., None]).sum(axis=0) >= BITS, same.sum(axis=0) / compared.sum(axis=0), 0)


def findings(inputs: CheckInputs, outside: Sequence[Stray], day: int, faults: Faults) -> list[Stray]:
    return list(outside)


@np.errstate(all="ignore")
def explain(inputs: CheckInputs, verdict: Verdict) -> Reason:
    if verdict.status is not Status.ALERT:
        return Reason.of("not_copied")
    position = inputs.panel.position(verdict.day)
    original = position - LEVEL_DAYS + int(_shares(inputs)[position].argmax())
    return Reason.of("copied", original_day=str(inputs.panel.days.at(original)))
