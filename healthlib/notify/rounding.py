"""Round the figures that may be one row's, as a finding is sent. The terminal and the pages keep them exact."""

from healthlib import phrases
from healthlib.config import Table, fold
from healthlib.model.catalogue import Unit, metric_of
from healthlib.model.checks import QUERIES
from healthlib.model.profiles import NUMBERS, TIMES
from healthlib.model.verdicts import Status, Verdict
from healthlib.model.wording.amounts import rough_amount
from healthlib.model.wording.sentences import sentence
from healthlib.profiling.privacy import returns_values


def sendable(finding: Verdict, table: Table | None) -> str:
    """A finding's sentence as a message may give it. `table` is None once it has left the config."""
    if finding.status is not Status.ALERT or not _may_be_of_one_row(finding, table):
        return finding.message
    rough = sentence(finding, is_rough=True)
    return rough if rough == finding.message else rough + _hidden_by_rounding(finding)


def _may_be_of_one_row(finding: Verdict, table: Table | None) -> bool:
    """A sum or a mean may be too, however many rows it rests on: one of them can outweigh all others."""
    if finding.metric in QUERIES:
        checks = [check for check in (table.checks if table else ()) if check.sql and check.title == finding.check]
        return not table or not checks or any(returns_values(table, check) for check in checks)
    if table and table.time_column and fold(finding.column or "") == fold(table.time_column):
        return False
    metric = metric_of(finding.metric)
    return metric.is_custom or (metric.unit in (Unit.NUMBER, Unit.DAYS) and bool(metric.kinds & (NUMBERS | TIMES)))


def _hidden_by_rounding(finding: Verdict) -> str:
    """Says which way it differs, where it now reads the same as what it is held against."""
    value, expected = finding.value, finding.expected
    if value is None:
        return ""

    def reads(figure: float) -> str:
        return rough_amount(finding.metric, figure)

    if expected and expected != value and reads(expected) == reads(value):
        gap = phrases.percent(abs(value / expected - 1), 1)
        return f" Before rounding, it was {gap} {'higher' if value > expected else 'lower'}."
    # How far it is from a limit that the reader knows would give the figure away.
    if finding.high is not None and value > finding.high and reads(finding.high) == reads(value):
        return " Before rounding, it was just above that."
    if finding.low is not None and value < finding.low and reads(finding.low) == reads(value):
        return " Before rounding, it was just below that."
    return ""
