"""Put the likeliest cause first."""

from collections.abc import Iterable, Sequence

from healthlib.checks.wording import plain_fault
from healthlib.model.catalogue import METRICS, metric_of
from healthlib.model.verdicts import Verdict

# What is wrong with the load as a whole explains what is wrong with its rows, and that what is wrong with values.
_RANKS = {"source": -2, "freshness": -1, "schema": 0, "profile": 0, "duplicate_keys": 1, "null_keys": 1}
_RANKS |= {"lost_rows": -1, "newest_row": -1, "undated_rows": 0, "reused_keys": 1}
# These explain what else is odd about a column's values, as a change of scale explains the loss of its decimals.
_PLAIN_RANKS = {"zero_rate": 5.2, "negative_rate": 5.4, "top_rate": 5.6, "magnitude": 5.8}
_WRITTEN_RANK = 4
_SEGMENT_ROWS_RANK = 2.5  # a segment that lost or gained rows explains the table's count
_ECHO_RANK = 8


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
        if finding.check != "auto":
            rank = min(rank, _WRITTEN_RANK)
        # Columns that broke together are about equally severe, and then read best in the table's order.
        size = int(finding.severity).bit_length() + 10 * (finding.value == 0 and metric_of(finding.metric).per_value)
        place = order.get(finding.column or "", -1)
        return finding.warn_only, rank, finding.check == "auto", not finding.segment, -size, place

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
        item = each.item if each.check == "auto" else None
        about = frozenset({each.column, item}) if each.metric == "correlation" else (topic(each), item)  # a pair
        first.setdefault((each.day, about, each.metric, each.series_key.segment), each)
    return list(first.values())


def topic(finding: Verdict) -> str:
    """What a finding is about, for a person: a column, or one trait of the whole table."""
    if (
        finding.metric not in METRICS
        and finding.check not in ("auto", "schema", "table")
        and finding.metric != "schema"
    ):
        return f"check {finding.check}"
    return f"table {finding.metric}" if finding.column is None else f"column {finding.column}"


def _rose(finding: Verdict) -> bool:
    return (finding.value or 0) > (finding.expected or 0)
