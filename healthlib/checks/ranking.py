"""Put the likeliest cause first, and weigh a finding's harm."""

import math
from collections.abc import Iterable, Sequence

from healthlib.model.catalogue import OF_KEY, OF_VERSIONS, Unit, metric_of
from healthlib.model.findings import topic
from healthlib.model.verdicts import FAILURE, Verdict
from healthlib.model.wording.telling import plain_fault

# What is wrong with the load as a whole explains what is wrong with its rows, and that what is wrong with values.
_RANKS = {"source": -2, "freshness": -1, "schema": 0, "profile": 0, "duplicate_keys": 1, "null_keys": 1}
_RANKS |= {"lost_rows": -1, "newest_row": -1, "undated_rows": 0, "reused_keys": 1}
_RANKS |= {"duplicate_current": 1, "overlapping_versions": 2}
# These explain what else is odd about a column's values, as a change of scale explains the loss of its decimals.
_PLAIN_RANKS = {"zero_rate": 5.2, "negative_rate": 5.4, "top_rate": 5.6, "magnitude": 5.8, "sum": 5.7}
_WRITTEN_RANK = 4
_SEGMENT_ROWS_RANK = 2.5  # a segment that lost or gained rows explains the table's count
_ECHO_RANK = 8
_OF_EVERY_ROW = ("freshness", "newest_row", "schema", "magnitude")
_COUNTS_OF_ROWS = (*OF_KEY, *OF_VERSIONS, "repeated_rows", "undated_rows", "failing_rows")
_UNKNOWN_SHARE = 0.1  # a maximum or a custom query does not say how many rows are wrong


def ranked(findings: Iterable[Verdict], columns: Sequence[str] = ()) -> list[Verdict]:
    """Each column's likeliest cause, likeliest first, and then the findings that those probably explain."""
    findings = list(findings)
    # Repeated rows explain a rise in rows. Without one, they are the echo of a column that lost its variety.
    volumes = {_rose(each) for each in findings if each.metric == "row_count"}
    swollen = True in volumes
    order = {name: position for position, name in enumerate(columns)}

    def likelihood(finding: Verdict) -> tuple[bool, float, bool, bool, int, int]:
        watch = metric_of(finding.metric).watch
        rank: float = _RANKS.get(finding.metric, watch.rank if watch else _WRITTEN_RANK)
        if plain_fault(finding) or (finding.metric == "zero_rate" and _rose(finding)):
            rank = _PLAIN_RANKS[finding.metric]
        if finding.segment and finding.column in finding.segment and _rose(finding) in volumes:
            rank = _SEGMENT_ROWS_RANK
        if finding.metric == "repeated_rate" and not swollen:
            rank = _ECHO_RANK
        if not finding.kind.has_learnt_range:
            rank = min(rank, _WRITTEN_RANK)
        if finding.metric == FAILURE:  # it says nothing of the table
            rank = math.inf
        # Columns that broke together are about equally severe, and then read best in the table's order.
        size = int(finding.severity).bit_length() + 10 * (finding.value == 0 and metric_of(finding.metric).per_value)
        place = order.get(finding.column or "", -1)
        return finding.warn_only, rank, finding.kind.has_learnt_range, not finding.segment, -size, place

    leads: dict[object, Verdict] = {}
    echoes = []
    for finding in sorted(findings, key=likelihood):
        if leads.setdefault(topic(finding), finding) is not finding:
            echoes.append(finding)
    return [*leads.values(), *echoes]


def distinct(findings: Iterable[Verdict]) -> list[Verdict]:
    """Where several checks found the same figure wrong, the first of them."""
    first: dict[object, Verdict] = {}
    for each in findings:
        item = each.item if each.kind.has_learnt_range else None
        about = frozenset({each.column, item}) if each.metric == "correlation" else (topic(each), item)  # a pair
        first.setdefault((each.day, about, each.metric, each.series_key.segment), each)
    return list(first.values())


def harmed_share(finding: Verdict, rows: float) -> float:
    """Roughly how much of a day of `rows` is lost or wrong, from 0 to 1. A column counts half, as does a segment."""
    if not finding.harm:
        return 0.0
    value, metric = finding.value or 0.0, metric_of(finding.metric)
    bounds = [each for each in (finding.low, finding.high) if each is not None]
    usual = min(bounds, key=lambda x: abs(x - value), default=0.0) if finding.expected is None else finding.expected
    if metric.name in _OF_EVERY_ROW or (metric.name == "row_count" and not value):
        share = 1.0
    elif metric.name in ("row_count", "lost_rows"):
        share = abs(value - usual) / max(value, usual, 1)
    elif metric.unit is Unit.SHARE:
        share = abs(value - usual)
    elif metric.condition or metric.name in _COUNTS_OF_ROWS:
        share = abs(value - usual) / max(rows, 1)
    else:
        share = _UNKNOWN_SHARE
    return min(share, 1.0) / (1 + bool(finding.column)) / (1 + bool(finding.segment))


def _rose(finding: Verdict) -> bool:
    return (finding.value or 0) > (finding.expected or 0)
