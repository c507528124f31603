"""What a label accepts of the things that are wrong when it is made."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import date

from healthlib.checks.arrival.ended import ROWS
from healthlib.config import Table
from healthlib.incidents.state import AlertState
from healthlib.model.days import DAY
from healthlib.model.findings import topic
from healthlib.model.tables import Damage
from healthlib.model.verdicts import Label, LabelKind, Status, Verdict


def can_accept(table: Table, finding: Verdict) -> bool:
    """Whether a new normal ends a finding for good. A fixed limit would fire again on the next day."""
    return finding.status is Status.ALERT and table.kind_of(finding.series_key).can_be_accepted and not finding.is_late


def fixed_rules(table: Table, findings: Iterable[Verdict]) -> list[Verdict]:
    """A finding of each check that goes on firing at a new normal."""
    fixed = (x for x in findings if x.status is Status.ALERT and not table.kind_of(x.series_key).can_be_accepted)
    return list({(finding.check, finding.column, finding.metric): finding for finding in fixed}.values())


def still_fires(finding: Verdict) -> str:
    about = f" on {finding.column}" if finding.column else ""
    return f"The check '{finding.check}'{about} is fixed, so a new normal does not stop it."


def accepted_damage(
    label: Label, damage: Iterable[Damage], expected: Collection[date], is_named: bool
) -> tuple[str, ...]:
    """The keys of its parts. `expected` are all days so labelled, and `is_named` says that no pattern chose the table.

    Damage concerns other days than the one on which it was noticed. It is accepted by a label on each of its own days,
    or by the command that its message gives.
    """
    keys: list[str] = []
    for shown in damage:
        days = [day for days in shown.days for day in days]
        if label.kind is LabelKind.EXPECTED and label.day in days and all(day in expected for day in days):
            keys += shown.keys
        if label.kind is LabelKind.NEW_NORMAL and is_named and (label.day >= shown.noticed or [label.day] == days[:1]):
            keys += shown.keys
    return tuple(keys)


def accepting(label: Label, state: AlertState, due: date, earlier: Label | None) -> Label:
    """`earlier` is the label that it replaces, whose note may be all that changes."""
    if label.kind is LabelKind.INCIDENT:
        return label
    lasting = label.kind is LabelKind.NEW_NORMAL
    incident = state.incident
    findings = [each for each in (incident.findings if incident else ()) if each.status is Status.ALERT]
    begun = [each for each in findings if (each.since or each.day) <= label.day]
    if any(each.is_of_a_changed_day for each in begun):  # one change to the past is shown, and accepted, as a whole
        begun += [each for each in findings if each.is_of_a_changed_day]
    if not (lasting and state.checkpoint and begun):
        same = earlier and earlier.kind is label.kind
        if earlier and same:
            return replace(label, through=earlier.through, unaccepted=earlier.unaccepted, stopped=earlier.stopped)
        return label
    # A change that began at noon may show in some of a column's figures only on the next day.
    topics = {topic(each) for each in begun}
    later = [each for each in findings if (each.since or each.day) > label.day + DAY * (topic(each) in topics)]
    later = [each for each in later if each not in begun]
    through = max(min(state.checkpoint.through, due, max(each.day for each in begun)), label.day)
    stopped = _first_empty_day(state, begun)
    if stopped and stopped > label.day:  # the rows stopped after the change that is accepted
        through, stopped = min(through, stopped - DAY), None
    return replace(label, through=through, unaccepted=tuple(each.series_key for each in later), stopped=stopped)


def _first_empty_day(state: AlertState, findings: Iterable[Verdict]) -> date | None:
    """Of those on which there are still no rows. The finding may have begun earlier, with too few."""
    if not (empty := next((each for each in findings if each.series_key == ROWS and each.value == 0), None)):
        return None
    filled = (each.day for each in state.findings if each.series_key == ROWS and each.value and each.day < empty.day)
    return max([empty.since or empty.day, *(day + state.period for day in filled)])
