"""Put the likeliest cause first."""

from collections.abc import Iterable, Sequence

from healthlib.model.catalogue import METRICS, metric_of
from healthlib.model.verdicts import Verdict

# What is wrong with the load as a whole explains what is wrong with its rows, and that what is wrong with values.
_RANKS = {"source": -2, "freshness": -1, "schema": 0, "profile": 0, "duplicate_keys": 1, "null_keys": 1}
_RANKS |= {"lost_rows": -1, "newest_row": -1, "undated_rows": 0, "reused_keys": 1}
_WRITTEN_RANK = 4
_ECHO_RANK = 8


def ranked(findings: Iterable[Verdict], columns: Sequence[str] = ()) -> list[Verdict]:
    """Each column's likeliest cause, likeliest first, and then the findings that those probably explain."""
    findings = list(findings)
    # Repeated rows explain a rise in rows. Without one, they are the echo of a column that lost its variety.
    swollen = any(each.metric == "row_count" and (each.value or 0) > (each.expected or 0) for each in findings)
    order = {name: position for position, name in enumerate(columns)}

    def likelihood(finding: Verdict) -> tuple[bool, int, bool, int, int]:
        watch = metric_of(finding.metric).watch
        rank = _RANKS.get(finding.metric, watch.rank if watch else _WRITTEN_RANK)
        if finding.metric == "repeated_rate" and not swollen:
            rank = _ECHO_RANK
        if finding.check != "auto":
            rank = min(rank, _WRITTEN_RANK)
        # Columns that broke together are about equally severe, and then read best in the table's order.
        size = int(finding.severity).bit_length() + 10 * (finding.value == 0 and metric_of(finding.metric).per_value)
        return finding.warn_only, rank, finding.check == "auto", -size, order.get(finding.column or "", -1)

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
        first.setdefault((each.day, topic(each), each.metric, each.item if each.check == "auto" else None), each)
    return list(first.values())


def topic(finding: Verdict) -> str:
    """What a finding is about, for a person: a column, or one trait of the whole table."""
    if finding.metric not in METRICS and finding.check not in ("schema", "table") and finding.metric != "schema":
        return f"check {finding.check}"
    return f"table {finding.metric}" if finding.column is None else f"column {finding.column}"
