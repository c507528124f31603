"""Which of a table's findings those of a table upstream explain.

A finding joins if it is built from what is wrong there. Where the SQL is not known, it must be the same fault in the
same column. Rows that came or went explain only what moved about as far. In doubt it is told by itself.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from healthlib.config import Config, Table, fold
from healthlib.config.lineage import Reach
from healthlib.incidents.faults import Part, parts_of
from healthlib.model.catalogue import FAILING_ROWS, METRICS, OF_KEY, UNMEASURED, Unit, metric_of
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
_OF_REPEATS = ("cardinality", "duplicate_values", "top_rate")
_MORE_ROWS = ("repeated_rate", "repeated_rows", "duplicate_keys", "reused_keys")


@dataclass(frozen=True)
class Link:
    """A table, and one below it."""

    config: Config
    above: Table
    below: Table
    is_direct: bool  # no healthy table lies between

    @property
    def period(self) -> Period:
        return max(self.above.step, self.below.step, key=lambda period: period.days)

    def reach(self, part: Part) -> Reach:
        reach = self.config.lineage.below(self.above.name, part).get(self.below.name, Reach())
        return reach if self.is_direct else replace(reach, rows=reach.rows and not reach.is_unsure, is_unsure=False)


def explained(findings: Sequence[Verdict], upstream: Sequence[Verdict], link: Link) -> list[Verdict]:
    """A fault moves several figures of its column, and not the same ones in each table.

    They join together, unless one of them is a plain fault that nothing upstream explains.
    """
    joined, own = set(), set()
    wrong = [
        (cause, part)
        for cause in _without_echoes(upstream)
        for part in parts_of(cause, upstream, link.above) or [cause.column]
    ]
    for finding in findings:
        causes = [(cause, part) for cause, part in wrong if _began_together(cause, finding, link.period)]
        if any(_explains(cause, part, finding, link, upstream, findings) for cause, part in causes):
            joined.add((topic(finding), finding.day))
        elif _is_plain_fault(finding, findings):
            own.add((topic(finding), finding.day))
    return [finding for finding in findings if (topic(finding), finding.day) in joined - own]


def _without_echoes(findings: Sequence[Verdict]) -> list[Verdict]:
    """Where a share of a column's values is wrong, its extremes move too, and say nothing of how many are."""
    measured = {(x.column, x.day) for x in findings if x.harm and metric_of(x.metric).unit is Unit.SHARE}
    return [x for x in findings if not (_is_echo(x) and (x.column, x.day) in measured)]


def _began_together(cause: Verdict, finding: Verdict, period: Period) -> bool:
    """A table that is measured whole dates a fault today, and one with a time column yesterday."""
    began, first = cause.since or cause.day, finding.since or finding.day
    return began - period <= first < began + period + LAG


def _explains(
    cause: Verdict, part: Part, finding: Verdict, link: Link, upstream: Sequence[Verdict], beside: Sequence[Verdict]
) -> bool:
    """`part` is what the cause says is wrong."""
    if not (reach := link.reach(part)):
        return False
    if finding.status is Status.ERROR:  # a view fails without its table. One and the same failure is the source's
        is_broken = cause.metric == "source" or cause.kind.is_of_the_schema
        return is_broken and finding.metric != FAILURE and cause.message != finding.message
    if cause.status is Status.ERROR:
        return cause.metric == "source" and _rows_moved(finding) < 0
    columns = [column for column in parts_of(finding, (), link.below) if column]
    is_reached = any(map(reach.has, columns))
    if part is None:  # where a join finds no row, its columns are empty, or hold what stands in for that
        is_emptied = is_reached and metric_of(finding.metric).unit is Unit.SHARE
        return is_emptied or _is_same_fault(cause, finding) or _follows_rows(cause, finding, upstream, beside)
    if (
        reach.is_unsure
        and _is_same_column(cause, finding)
        and (cause.metric == "schema" or _is_same_fault(cause, finding))
    ):
        return True
    if finding.kind.is_of_the_schema and not cause.kind.is_of_the_schema:
        return False
    if reach.rows and cause.metric in _OF_REPEATS and _rows_moved(finding) > 0:  # a join has fanned out
        return True
    if finding.metric in (*OF_KEY, *_MORE_ROWS):
        return any(map(reach.has, link.below.key))
    if not is_reached and not (reach.rows and (not columns or _rows_moved(finding) or _is_harmless(finding))):
        return False
    if not reach.grouped.isdisjoint(map(fold, columns)):
        return True
    return _share_of_rows(finding, 0) <= 2 * _share_of_rows(cause, 1)


def _share_of_rows(finding: Verdict, otherwise: float) -> float:
    """Those that it is about, where its figures tell. A share counts against the rows that it takes from."""
    value, usual = finding.value, finding.expected
    if finding.is_late or (finding.metric == "row_count" and not value):
        return 1
    if value is None or usual is None or value == usual:
        return otherwise
    if finding.metric in _ROWS:
        return abs(value - usual) / max(value, usual)
    if metric_of(finding.metric).unit is Unit.SHARE:
        return min((usual - value) / usual if value < usual else (value - usual) / max(1 - usual, value - usual), 1)
    return otherwise


def _is_same_column(cause: Verdict, finding: Verdict) -> bool:
    """Or both are of whole rows."""
    return fold(cause.column or "") == fold(finding.column or "")


def _is_same_fault(cause: Verdict, finding: Verdict) -> bool:
    if not _is_same_column(cause, finding) or cause.metric != finding.metric or _rose(cause) != _rose(finding):
        return False
    if cause.metric in UNMEASURED or cause.metric == FAILING_ROWS.name:
        return cause.check == finding.check
    if _is_size(finding):
        return _is_within(finding, _change(cause))
    if METRICS[cause.metric].per_value:
        return cause.item == finding.item
    theirs, ours = (abs((each.value or 0) - (each.expected or 0)) for each in (cause, finding))
    return metric_of(cause.metric).unit is not Unit.SHARE or ours <= 2 * theirs


def _is_harmless(finding: Verdict) -> bool:
    return finding.kind.has_learnt_range and not finding.harm


def _follows_rows(cause: Verdict, finding: Verdict, upstream: Sequence[Verdict], beside: Sequence[Verdict]) -> bool:
    """Rows that came or went move the rows and the sums below them the same way, and shift what is no harm."""
    if not (direction := _rows_moved(cause)):
        return False
    if finding.metric == "orphan_rate":
        return direction < 0 and (finding.item or "").startswith(f"{cause.table}.")
    if cause.kind.is_of_the_past and not finding.kind.is_of_the_past and finding.column:  # those are other days
        return False
    is_amount = finding.column and _is_size(finding) and finding.metric != "cardinality"
    if is_amount and any(each.metric in _ROWS for each in beside):  # its rows are no sums, as their number follows
        return _is_harmless(finding)
    if _is_size(finding) and finding.value is not None and finding.expected is not None:
        counted = [_change(each) for each in upstream if each.metric in _ROWS and each.check == cause.check]
        if _is_within(finding, max(counted, key=abs, default=_size_of_load(cause, direction))):
            return True
    elif moved := _rows_moved(finding):
        return moved == direction and (cause.column is None or finding.column is None)
    return _is_harmless(finding) and not _is_size(finding)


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
    return finding.harm and finding.severity >= CLEAR_SEVERITY and not _is_echo(finding)


def _is_echo(finding: Verdict) -> bool:
    watch = metric_of(finding.metric).watch
    return bool(watch and watch.rank >= _ECHO_RANK)
