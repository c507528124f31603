"""Which of a table's findings those of a table upstream explain. The SQL between the two is not known."""

from collections.abc import Collection, Sequence

from healthlib.checks.ranking import topic
from healthlib.config import fold
from healthlib.model.catalogue import metric_of
from healthlib.model.days import DAY, Period
from healthlib.model.verdicts import Status, Verdict

LAG = 2 * DAY  # a fault reaches the tables downstream with their next builds


def explained(
    findings: Sequence[Verdict], upstream: Sequence[Verdict], columns: Collection[str], period: Period
) -> list[Verdict]:
    """`columns` are those of the table upstream, folded, and `period` is the longer of the two tables'."""
    pairs = [(cause, each) for each in findings for cause in upstream if _began_together(cause, each, period)]
    if min(filter(None, map(_rows_moved, upstream)), default=0) > 0:  # more rows there are no reason for fewer here
        pairs = [(cause, each) for cause, each in pairs if _rows_moved(each) >= 0]
    # A fault moves several figures of its column, and not the same ones in each table.
    carried = {topic(each) for cause, each in pairs if _is_carried(cause, each, columns)}
    # A fault that shows as itself has not changed its form, so other harm beside it began here.
    return list(
        dict.fromkeys(
            each
            for cause, each in pairs
            if (topic(each) in carried or _may_be_echo(each) if carried else _may_follow(cause, each, columns))
        )
    )


def _began_together(cause: Verdict, finding: Verdict, period: Period) -> bool:
    """A table that is measured whole dates a fault today, and one with a time column yesterday."""
    began, first = cause.since or cause.day, finding.since or finding.day
    return began - period <= first < began + period + LAG


def _is_carried(cause: Verdict, finding: Verdict, columns: Collection[str]) -> bool:
    """The same fault: of the load, of the same column, or of the same figure in a column with another name."""
    if Status.ERROR in (cause.status, finding.status):
        return False
    if cause.column is None or finding.column is None:
        return _is_of_load(cause) and _is_of_load(finding)
    if fold(finding.column) in columns:
        return fold(cause.column) == fold(finding.column)
    return cause.metric == finding.metric


def _may_follow(cause: Verdict, finding: Verdict, columns: Collection[str]) -> bool:
    """Filters, joins and sums turn one fault into another."""
    if finding.status is Status.ERROR:  # a view fails without its table. One and the same failure is the source's
        return (cause.status is Status.ERROR or cause.check == "schema") and cause.message != finding.message
    if cause.status is Status.ERROR:
        return _is_of_load(finding)
    if finding.metric == "schema" and cause.metric != "schema":  # rows and values do not drop or retype a column
        return False
    if not columns and finding.metric == "null_rate":  # the run left that table out, so it may have this column
        return False
    if finding.column is None or fold(finding.column) not in columns:
        return True
    # The column is healthy upstream, so only rows that came or went can have changed it.
    return (_is_of_load(cause) or metric_of(cause.metric).per_value) and finding.metric not in ("null_rate", "schema")


def _may_be_echo(finding: Verdict) -> bool:
    """A change that is no harm by itself, or a query that may read anything."""
    is_query = finding.column is None and not _is_of_load(finding)
    return finding.status is Status.ALERT and (is_query or (finding.check == "auto" and not finding.harm))


def _is_of_load(finding: Verdict) -> bool:
    return topic(finding).startswith("table ")


def _rows_moved(finding: Verdict) -> float:
    """By how many the table's rows are above their usual number."""
    if topic(finding) != "table row_count" or finding.segment or finding.value is None or finding.expected is None:
        return 0
    return finding.value - finding.expected
