"""What a closing message says has ended, and what it has left wrong."""

from dataclasses import dataclass

from healthlib import phrases
from healthlib.model.days import DayRange, Period, runs
from healthlib.model.findings import Ending, topic
from healthlib.model.incidents import Event, Incident
from healthlib.model.verdicts import Status, Verdict


@dataclass(frozen=True)
class _Words:
    verb: str
    guarded_verb: str = ""  # takes its place beside something that is still wrong, where it would be an all-clear
    was: str = "It was unwell"
    note: str = ""


_ENDINGS = {
    Ending.RECOVERED: _Words("has recovered", "passes its checks again"),
    Ending.UNREPAIRED: _Words("has good new {period}s, but its bad ones are not repaired"),
    Ending.CHECKED: _Words("can be checked again", was="It could not be checked"),
    Ending.SETTLED: _Words(
        "has settled at a new normal",
        "has a new baseline",
        note="The change did no harm and lasted, so it is now the baseline.",
    ),
    Ending.WARNING: _Words("has only a warning now", note="The finding still stands, and no longer raises an alert."),
    Ending.WITHDRAWN: _Words(
        "was not broken",
        "has a finding withdrawn",
        "It was reported",
        "Its newest rows go on changing as they age, which is allowed for from now on.",
    ),
    Ending.MISTIMED: _Words(
        "was judged by a wrong clock",
        was="It was reported",
        note="That run's clock was ahead, and its {period}s have not come yet.",
    ),
    Ending.LABELLED: _Words("is fine again", "has a change accepted", note="A label accepts the change."),
    Ending.UNWATCHED: _Words("is no longer checked for this", note="The table or its check left the config."),
}


def title(event: Event, period: Period) -> str:
    ending = _ending(event)
    words, name = _ENDINGS[ending], event.incident.table
    if ending is Ending.UNREPAIRED or not leaves_something_wrong(event):
        return f"{name} {words.verb.format(period=period.name)}"
    if event.incident.bad_days or event.missed:
        left = f"its bad {period.name}s are not repaired"
    else:
        count = len({effect.table for effect in event.effects})
        left = f"{phrases.plural(count, 'table downstream is', 'tables downstream are')} still wrong"
    return f"{name} {words.guarded_verb or words.verb}, but {left}"


def context(event: Event, span: str, period: Period) -> str:
    """`span` tells the incident's days."""
    ending = _ending(event)
    note = _ENDINGS[ending].note.format(period=period.name)
    finding = ended_finding(event.incident)
    if ending is Ending.RECOVERED and _is_of_late_data(finding):
        note = "Its data has arrived."
    was = _ENDINGS[ending].was
    return f"{was.replace('unwell', 'late') if finding.is_late else was} {span}. {note}".strip()


def leaves_something_wrong(event: Event) -> bool:
    return bool(event.incident.bad_days or event.missed or event.effects) or _ending(event) is Ending.UNREPAIRED


def days_still_wrong(event: Event, period: Period) -> list[DayRange]:
    """The incident's own, and those that the same message is the first to tell of."""
    days = [day for days in event.incident.bad_days for day in days]
    return runs([*days, *(finding.day for finding in event.missed)], period)


def ended_finding(incident: Incident) -> Verdict:
    """The one that the ending is about, as it was first told. What an incident opened with may have ended before."""
    last = [finding for finding in incident.findings if finding.status is not Status.ERROR] or incident.findings
    faults = {(topic(finding), finding.status, finding.harm) for finding in last}
    lasting = (first for first in incident.first_findings if (topic(first), first.status, first.harm) in faults)
    return (*lasting, *last, *incident.first_findings)[0]


def _is_of_late_data(finding: Verdict) -> bool:
    return finding.metric in ("freshness", "newest_row") or (finding.metric == "row_count" and finding.value == 0)


def _ending(event: Event) -> Ending:
    ending = event.incident.ending or Ending.RECOVERED
    return Ending.UNREPAIRED if ending is Ending.RECOVERED and (event.incident.bad_days or event.missed) else ending
