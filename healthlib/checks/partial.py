"""What can be said of rows that are only a part of their day."""

from healthlib.model.catalogue import Unit, metric_of
from healthlib.model.constants import CLEAR_SEVERITY
from healthlib.model.verdicts import Status, Verdict


def holds_of_a_part(finding: Verdict) -> bool:
    """Whether the rest of the day could not put it right. Hours differ in their mix, so it has to be clear."""
    metric = metric_of(finding.metric)
    if finding.status is Status.ERROR or finding.kind.holds_of_any_rows:
        return True
    if finding.kind.names_a_table or metric.is_custom or finding.metric == "selectivity":
        return False
    if metric.unit is Unit.COUNT or finding.metric == "sum":  # it can only grow
        return finding.high is not None and finding.value is not None and finding.value >= finding.high
    if not finding.kind.has_learnt_range:
        is_floor = finding.low is not None and finding.value is not None and finding.value <= finding.low
        return not (finding.metric == "max" and is_floor) and not (finding.metric == "min" and not is_floor)
    is_of_mix = metric.per_value or finding.metric in ("segment_rate", "value_mix") or finding.segment
    is_of_time = metric.unit is Unit.DAYS or (metric.within and finding.column is None)
    return not (is_of_mix or is_of_time) and finding.severity >= (1 if finding.harm else CLEAR_SEVERITY)
