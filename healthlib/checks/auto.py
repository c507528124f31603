"""The automatic monitoring: every series of a table held against its own past."""

import numpy as np

from healthlib.checks import wording
from healthlib.checks.bands import LEARNING_DAYS, SIGMAS, bands
from healthlib.checks.evidence import Evidence
from healthlib.checks.series import watched_series
from healthlib.checks.trace import ALERT, LEARNING, SKIPPED, UNKNOWN, Trace, codes


def auto_traces(evidence: Evidence, only: tuple[str | None, str] | None = None) -> list[Trace]:
    table = evidence.table
    with np.errstate(all="ignore"):
        series = [
            each for each in watched_series(evidence.panel, only) if not table.ignores(each.column, each.metric.name)
        ]
        if not series:
            return []
        judged = evidence.judged
        values = np.array([each.scaled(each.value) for each in series])
        band = bands(values, np.array([each.size for each in series]), evidence.marks, evidence.panel.days, judged)
        traces = []
        for index, each in enumerate(series):
            centre, known, y = band.centre[index], band.known[index], values[index, judged]
            noise = SIGMAS * each.noise[judged] / np.sqrt(each.size[judged])
            below, above = (
                np.fmax(np.hypot(side[index], noise), each.watch.floor)
                / table.sensitivity_of(each.column, each.metric.name)
                for side in (band.below, band.above)
            )
            low, high = np.fmin(centre, band.also[index]) - below, np.fmax(centre, band.also[index]) + above
            fired = ((y < low) & each.watch.falls) | ((y > high) & each.watch.rises)
            if each.metric.name == "row_count":
                fired |= each.value[judged] == 0
            status = codes(
                (np.isnan(evidence.panel.rows[judged]), UNKNOWN),
                (np.isnan(each.value[judged]), SKIPPED),
                (known < LEARNING_DAYS, LEARNING),
                (fired, ALERT),
            )
            low, high, centre = (each.unscaled(x, judged) for x in (low, high, centre))
            traces.append(
                Trace(
                    table.name,
                    "auto",
                    each.column,
                    each.metric.name,
                    evidence.days,
                    status,
                    each.value[judged],
                    lambda v: wording.observed(v) + wording.usual(v),
                    low,
                    high,
                    centre,
                    item=each.item,
                )
            )
        return traces
