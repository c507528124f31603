"""A day whose rows are those of an earlier day, under a new date and perhaps with new ids.

The columns' stored figures are its fingerprint, so nothing more is measured.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import numpy as np

from healthlib.checks.auto.bands import before
from healthlib.checks.auto.series import AUTO
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.within.rule import PLAIN, Family, Judged, Rule
from healthlib.config.windows import LEVEL_DAYS
from healthlib.model.catalogue import FRACTIONS
from healthlib.model.profiles import TIMES, Kind
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Status, Verdict

BITS = 20  # figures that agree in less than this may do so by chance

_FIGURES = ("null_count", "cardinality", "top_count", "duplicate_values", "sum", "size_sum", "length_squares")
_RULE = Rule(PLAIN, floor=0.02, falls=False, least_high=0.74)


def families(inputs: CheckInputs, wanted: Collection[SeriesKey]) -> Iterator[Family]:
    panel, figures, days = inputs.panel, inputs.panel.stacked, slice(0, None)
    if not inputs.table.time_column or not panel.columns:
        return  # a table that is measured whole need not change
    kinds = [column.kinds for column in panel.columns.values()]
    is_time, is_fraction, is_whole = (
        np.array([[bool(each & some)] for each in kinds]) for some in (TIMES, FRACTIONS, {Kind.INTEGER})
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
    same = (np.abs(before(mark, LEVEL_DAYS, days) - mark[..., None]) < 1e-10) & telling[..., None]
    same &= before(panel.rows, LEVEL_DAYS, days) == panel.rows[:, None]
    compared = same | (telling & ~is_unique)[..., None]  # ids may be new
    shares = np.where((same * bits[..., None]).sum(axis=0) >= BITS, same.sum(axis=0) / compared.sum(axis=0), 0)
    value, ones = np.where(panel.rows > 0, shares.max(axis=1), np.nan), np.ones(len(panel.rows))
    explain = partial(_explain, inputs, (LEVEL_DAYS - shares.argmax(axis=1)).tolist())
    yield Family(_RULE, [SeriesKey(AUTO, None, "copied_rate")], value[None], ones[None], ones, explain)


def findings(outside: Sequence[Judged], day: int, faulty: Callable[[], Collection[str | None]]) -> list[Judged]:
    return list(outside)


def _explain(inputs: CheckInputs, back: list[int], verdict: Verdict) -> Reason:
    if verdict.status is not Status.ALERT:
        return Reason.of("not_copied")
    position = inputs.panel.position(verdict.day)
    return Reason.of("copied", original_day=str(inputs.panel.days.at(position - back[position])))
