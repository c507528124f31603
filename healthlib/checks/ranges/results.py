"""A block's verdicts, as a result for each series."""

from collections.abc import Callable
from functools import partial

import numpy as np

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.forecast import Judged
from healthlib.checks.rarity import named
from healthlib.checks.results import ALERT, LEARNING, SKIPPED, UNKNOWN, CheckResult, codes
from healthlib.model.reasons import Reason
from healthlib.model.verdicts import Status, Verdict

Explain = Callable[[Verdict], Reason]  # of a verdict that was judged


def usual(_: Verdict) -> Reason:
    return Reason.of("usual")


def results_of(
    inputs: CheckInputs, block: Block, judged: Judged, explain: Explain = usual, is_measured: Mask | None = None
) -> list[CheckResult]:
    """`is_measured` has the judged days that have a verdict; by default those that are stored."""
    is_unknown = np.isnan(inputs.panel.rows[inputs.judged]) if is_measured is None else ~is_measured
    watch, value = block.watch, block.value[:, inputs.judged]
    status = codes(
        (np.broadcast_to(is_unknown, value.shape), UNKNOWN),
        (np.isnan(value) | (np.isnan(judged.severity) & (judged.known >= judged.needed)), SKIPPED),
        (judged.fired, ALERT),
        (judged.known < judged.needed, LEARNING),
    )
    notices, excluded = judged.outside & ~judged.fired, judged.excluded[:, inputs.judged]

    def reason(series: int, verdict: Verdict) -> Reason:
        at, period = (series, inputs.days.index(verdict.day)), inputs.table.period
        if verdict.status is Status.SKIPPED:
            return Reason.of("explained") if judged.outside[at] else Reason.of("no_value", period=period)
        if verdict.status is Status.LEARNING:
            return Reason.of("learning", have=int(judged.known[at]), need=int(judged.needed[at]), period=period)
        has_fallen = verdict.status is Status.ALERT and judged.has_fallen[at] and verdict.value
        return named(inputs.panel, verdict, Reason.of("total_fell") if has_fallen else explain(verdict))

    return [
        CheckResult(
            inputs.table.name,
            key.check,
            key.column,
            key.metric,
            inputs.days,
            status[series],
            value[series],
            partial(reason, series),
            judged.low[series] if watch.falls else None,
            judged.high[series] if watch.rises else None,
            judged.expected[series],
            judged.severity[series],
            key.item,
            segment=key.segment,
            settles_after=inputs.settling.get(key.column or "", 0),
            harm=judged.harm[series],
            excluded=excluded[series],
            notices=notices[series],
            alert_low=judged.alert_low[series],
            alert_high=judged.alert_high[series],
        )
        for series, key in enumerate(block.keys)
    ]
