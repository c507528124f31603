"""Changes that stopped being findings because they became usual, rather than because they ended."""

from datetime import date

from healthlib.checks.evaluation import Evaluation
from healthlib.model.days import DAILY, DAY
from healthlib.model.findings import topic
from healthlib.model.verdicts import Verdict

LASTING_DAYS = 2  # nothing settles sooner


def has_stayed(finding: Verdict, since: date, evaluation: Evaluation) -> bool:
    """Whether the day that is due still shows the change which began on `since`."""
    panel, due = evaluation.inputs.panel, evaluation.inputs.due
    if finding.metric == "schema":
        types = [
            each.schema.get(finding.column or "") for each in panel.profiles if each and each.day in (finding.day, due)
        ]
        return len(types) == 2 and types[0] == types[1]
    result = evaluation.result_of(finding.series_key)
    latest = result and result.verdict(due)
    if not latest or latest.value is None or finding.value is None or finding.expected is None:
        return False
    usual, change = finding.expected, finding.value - finding.expected
    if (
        finding.metric == "row_count" and usual and panel.days.period == DAILY
    ):  # a quiet Sunday must not pass for the drop of the Tuesday before
        position = panel.position(due) - 7 * ((due - since).days // 7 + 1)
        usual = panel.rows[position] if 0 <= position < len(panel.rows) else usual
        change *= usual / finding.expected
    # A figure that was barely out of range says little by staying near.
    return finding.severity > 1.2 and bool(change) and (latest.value - usual) / change > 0.7


def settled_changes(evaluation: Evaluation) -> list[Verdict]:
    """The first finding of each change that has become the baseline, for each column and day."""
    findings, still_open = evaluation.findings(), {each.series_key for each in evaluation.current()}
    lasted = {
        (each.series_key, each.since)
        for each in findings
        if each.day - (each.since or each.day) >= DAY * (LASTING_DAYS - 1)
    }
    first: dict[object, Verdict] = {}
    for each in findings:
        begins = (each.series_key, each.day) in lasted and each.series_key not in still_open
        if begins and has_stayed(each, each.day, evaluation):
            first.setdefault((topic(each), each.day), each)
    return list(first.values())
