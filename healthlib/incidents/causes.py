"""Which of a table's findings those of a table upstream explain.

The SQL between the two is not known. So a finding joins only where it is the same fault, or about the size that rows
which came or went would give it. In doubt it is told by itself.
"""

import math
from collections.abc import Collection, Sequence

from healthlib.config import fold
from healthlib.model.catalogue import FAILING_ROWS, METRICS, UNMEASURED, Unit, metric_of
from healthlib.model.constants import CLEAR_SEVERITY
from healthlib.model.days import DAY, Period
from healthlib.model.findings import topic
from healthlib.model.verdicts import FAILURE, Status, Verdict

LAG = 2 * DAY  # a fault reaches the tables downstream with their next builds
LEVERAGE = math.log(2.5)  # filters and sums may enlarge even a large change by no more than this
_ECHO_RANK = 8  # any fault of a column moves its figures from this rank on, such as its extremes

_ROWS = ("row_count", "lost_rows")
_SIZES = (*_ROWS, "magnitude", "sum", "mean", "min", "max", "cardinality")
_FEWER_ROWS = ("freshness", "newest_row", "lost_rows", "undated_rows", "hours_rate", "source")
_MORE_ROWS = ("repeated_rate", "repeated_rows", "duplicate_keys", "reused_keys")


def explained(
    findings: Sequence[Verdict], upstream: Sequence[Verdict], columns: Collection[str], period: Period
) -> list[Verdict]:
    """`columns` are those of the table upstream, folded, and `period` is the longer of the two tables'.

    A fault moves several figures of its column, and not the same ones in each table. They join together, unless one
    of them is a plain fault that nothing upstream explains.
    """
    joined, own = set(), set()
    for finding in findings:
        causes = [cause for cause in upstream if _began_together(cause, finding, period)]
        if any(
            _explains(cause, finding, columns) or _follows_rows(cause, finding, upstream, findings) for cause in causes
        ):
            joined.add((topic(finding), finding.day))
        elif _is_plain_fault(finding, findings):
            own.add((topic(finding), finding.day))
    return [finding for finding in findings if (topic(finding), finding.day) in joined - own]


def _began_together(cause: Verdict, finding: Verdict, period: Period) -> bool:
    """A table that is measured whole dates a fault today, and one with a time column yesterday."""
    began, first = cause.since or cause.day, finding.since or finding.day
    return began - period <= first < began + period + LAG


def _explains(cause: Verdict, finding: Verdict, columns: Collection[str]) -> bool:
    if finding.status is Status.ERROR:  # a view fails without its table. One and the same failure is the source's
        is_broken = cause.metric == "source" or cause.kind.is_of_the_schema
        return is_broken and finding.metric != FAILURE and cause.message != finding.message
    if cause.status is Status.ERROR:
        return cause.metric == "source" and _rows_moved(finding) < 0
    is_same_column = bool(cause.column and finding.column and fold(cause.column) == fold(finding.column))
    if is_same_column and cause.metric == "schema":
        return True
    may_be_renamed = cause.column and finding.column and columns and fold(finding.column) not in columns
    if is_same_column or may_be_renamed or cause.column == finding.column:
        if _is_same_fault(cause, finding, is_same_column):
            return True
        is_emptied = cause.metric in ("null_rate", "zero_rate") and _rose(cause)
        if is_same_column and is_emptied and _is_size(finding):  # a sum of it is smaller
            return _is_within(finding, _log_ratio(1 - (cause.value or 0), 1 - (cause.expected or 0)))
    return False


def _is_same_fault(cause: Verdict, finding: Verdict, is_same_column: bool) -> bool:
    if cause.metric != finding.metric or _rose(cause) != _rose(finding):
        return False
    if cause.metric in UNMEASURED or cause.metric == FAILING_ROWS.name:
        return cause.check == finding.check and (is_same_column or cause.column is None)
    if _is_size(finding):
        is_as_large = abs(_change(finding)) >= abs(_change(cause)) / 2
        return _is_within(finding, _change(cause)) and (is_same_column or cause.column is None or is_as_large)
    if METRICS[cause.metric].per_value:
        return cause.item == finding.item
    if metric_of(cause.metric).unit is not Unit.SHARE:
        return is_same_column or cause.column is None
    theirs, ours = (abs((each.value or 0) - (each.expected or 0)) for each in (cause, finding))
    if is_same_column or cause.column is None:
        return ours <= 2 * theirs
    return theirs / 1.5 <= ours <= theirs * 1.5  # under another name, only its size says that it is the same


def _follows_rows(cause: Verdict, finding: Verdict, upstream: Sequence[Verdict], beside: Sequence[Verdict]) -> bool:
    """Rows that came or went move the rows and the sums below them the same way, and shift what is no harm."""
    if Status.ERROR in (cause.status, finding.status) or not (direction := _rows_moved(cause)):
        return False
    if finding.metric == "orphan_rate":
        return direction < 0 and (finding.item or "").startswith(f"{cause.table}.")
    if cause.kind.is_of_the_past and not finding.kind.is_of_the_past and finding.column:  # those are other days
        return False
    is_amount = finding.column and _is_size(finding) and finding.metric != "cardinality"
    if is_amount and any(each.metric in _ROWS for each in beside):  # its rows are no sums, as their number follows
        return finding.kind.has_learnt_range and not finding.harm
    if _is_size(finding) and finding.value is not None and finding.expected is not None:
        counted = [_change(each) for each in upstream if each.metric in _ROWS and each.check == cause.check]
        if _is_within(finding, max(counted, key=abs, default=_size_of_load(cause, direction))):
            return True
    elif moved := _rows_moved(finding):
        return moved == direction and (cause.column is None or finding.column is None)
    return finding.kind.has_learnt_range and not finding.harm and not _is_size(finding)


def _is_size(finding: Verdict) -> bool:
    return finding.metric in _SIZES or metric_of(finding.metric).is_custom


def _size_of_load(cause: Verdict, direction: int) -> float:
    """On a logarithm, where the rows themselves have no finding. A table that is late may explain any loss."""
    if metric_of(cause.metric).unit is not Unit.SHARE:
        return -math.inf if direction < 0 else math.log(2)
    share = abs((cause.value or 0) - (cause.expected or 0))
    return -direction * _log_ratio(1 - share, 1)


def _rows_moved(finding: Verdict) -> int:
    """-1 where rows are missing, 1 where there are too many, and 0 where the finding is of something else."""
    if finding.metric in _FEWER_ROWS or (metric_of(finding.metric).per_value and finding.harm):
        return -1
    if finding.metric in ("row_count", "segment_rate"):
        return 1 if _rose(finding) else -1
    return int(finding.metric in _MORE_ROWS)


def _is_within(finding: Verdict, change: float) -> bool:
    """Whether a size has moved the same way as its cause, and at most twice as far. `change` is a logarithm."""
    own = _change(finding)
    return own * change > 0 and abs(own) <= min(2 * abs(change), abs(change) + LEVERAGE)


def _change(finding: Verdict) -> float:
    """A fixed limit has no usual value, so its bound stands for that."""
    usual = next((each for each in (finding.expected, finding.low, finding.high) if each is not None), None)
    return math.nan if finding.value is None or usual is None else _log_ratio(abs(finding.value), abs(usual))


def _log_ratio(value: float, usual: float) -> float:
    if value <= 0 or usual <= 0:
        return math.inf if value > usual else -math.inf
    return math.log(value / usual)


def _rose(finding: Verdict) -> bool:
    if finding.expected is None:
        return finding.low is None
    return (finding.value or 0) > finding.expected


def _is_plain_fault(finding: Verdict, beside: Sequence[Verdict]) -> bool:
    if not finding.kind.has_learnt_range:
        return True
    if finding.metric == "fraction_rate":  # a change of scale takes the decimals along
        return not any((each.column, each.metric) == (finding.column, "magnitude") for each in beside)
    watch = metric_of(finding.metric).watch
    return finding.harm and finding.severity >= CLEAR_SEVERITY and not (watch and watch.rank >= _ECHO_RANK)
