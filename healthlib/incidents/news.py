"""What is worth a message, given what a table's people have heard. No I/O and no clock."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from healthlib.config import fingerprint
from healthlib.model.catalogue import metric_of
from healthlib.model.constants import CLEAR_SEVERITY
from healthlib.model.findings import topic
from healthlib.model.incidents import Incident, MessageKind
from healthlib.model.verdicts import Status, Verdict

WORSE_BY = 2.0  # a finding is materially worse at this multiple of the severity that people were told of


def message_kind(
    incident: Incident,
    notifying: Sequence[Verdict],
    missed: Sequence[Verdict],
    now: datetime,
    remind_after: timedelta | None,
) -> MessageKind | None:
    if notifying and not incident.told_at:
        return MessageKind.OPENED
    if notifying and not any(topic(each) in incident.told for each in incident.findings):
        return MessageKind.CHANGED
    if any(is_unheard(incident, each) for each in notifying):
        return MessageKind.WORSE
    if any(each.day < incident.day or is_unheard(incident, each) for each in missed):
        return MessageKind.MISSED
    is_due = remind_after and incident.told_at and now - incident.told_at >= remind_after
    if notifying and is_due and not incident.ack:
        return MessageKind.REMINDER
    return None


def is_unheard(incident: Incident, finding: Verdict) -> bool:
    """Whether it is a second fault, or a far worse form of the first."""
    told = incident.told.get(topic(finding), {})
    if _trait(finding) in told:
        return finding.status is Status.ALERT and finding.severity >= WORSE_BY * told[_trait(finding)]
    is_told_elsewhere = any(trait.startswith(f"{finding.metric} {finding.status} {finding.check} ") for trait in told)
    if finding.harm and finding.segment and is_told_elsewhere:
        return True  # the same fault in another segment is no echo
    is_read = finding.metric == "sum" or metric_of(finding.metric).is_custom
    if finding.harm and is_read and (finding.segment or finding.kind.is_of_the_past):
        return True  # nor is a group of a mart or of a custom metric, or a mart's past
    is_nameless = metric_of(finding.metric).per_value and finding.item is None  # its column has been made private
    if is_nameless or not finding.kind.has_echoes:  # unless this very figure has been told of already
        return not any(trait.startswith(f"{finding.metric} {finding.status} ") for trait in told)
    # One fault pushes a column's other figures just out of their range too. That is no news.
    if finding.harm:
        return not told or finding.severity >= WORSE_BY * CLEAR_SEVERITY
    return finding.severity >= WORSE_BY * max(told.values(), default=CLEAR_SEVERITY)


def as_told(incident: Incident, findings: Sequence[Verdict]) -> Incident:
    told = {about: dict(traits) for about, traits in incident.told.items()}
    for finding in findings:
        traits = told.setdefault(topic(finding), {})
        traits[_trait(finding)] = max(traits.get(_trait(finding), 1.0), finding.severity)
    return replace(incident, told=told)


def without_mended(incident: Incident) -> Incident:
    """What was mended is forgotten, so that it is told if it comes back while something else is still wrong."""
    topics = {topic(each) for each in incident.findings}
    return replace(incident, told={about: traits for about, traits in incident.told.items() if about in topics})


def _trait(finding: Verdict) -> str:
    """It is stored, so it names no value: the column may be made private later."""
    which = finding.harm and (finding.segment or (metric_of(finding.metric).per_value and [finding.item]))
    return f"{finding.metric} {finding.status} {finding.check}" + (f" {fingerprint(which)[:4]}" if which else "")
