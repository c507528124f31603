"""From a table's verdicts to its incident, and to the news that is worth a message. No I/O and no clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from healthlib.checks.evaluation import Evaluation
from healthlib.checks.ranking import topic
from healthlib.checks.trace import Trace
from healthlib.days import DAY, DayRange, local_day
from healthlib.incidents.records import Ending, Incident, Mute, News, Standing
from healthlib.model import LabelKind, Status, Verdict

KEPT_FINDINGS = 40
WORSE_BY = 2.0  # a finding is materially worse at this multiple of the severity that people were told of
REMEMBERED_DAYS = 14


@dataclass(frozen=True)
class Event:
    """Something to tell a table's people."""

    news: News
    incident: Incident
    findings: tuple[Verdict, ...] = ()  # what is wrong now, the cause first
    missed: tuple[Verdict, ...] = ()  # findings on earlier days that nobody has heard of
    why: str | None = None


@dataclass(frozen=True)
class Step:
    standing: Standing
    findings: list[Verdict]  # all that is wrong now, and on the missed days
    loud: list[Verdict]  # the open ones that are neither muted nor warn-only
    closed: Incident | None = None
    event: Event | None = None


def advance(
    standing: Standing | None,
    evaluation: Evaluation,
    mutes: Sequence[Mute],
    now: datetime,
    remind_after: timedelta | None = None,
) -> Step:
    evidence = evaluation.evidence
    table, due = evidence.table, evidence.due
    current = evaluation.current()
    problems = [each for each in current if not each.warn_only]
    loud = _loud(current, mutes, evaluation, now)
    failed = evidence.state and evidence.state.error
    # A look at the past, or a due time that moved later, is no recovery, and a day already told is no news.
    if standing and due < standing.through and not failed:
        later = standing.incident and standing.incident.day > due and not table.until
        if later or (due in standing.bad_days and not standing.incident):
            return Step(standing, current, loud)
    daily = {trace.check for trace in evaluation.traces if not trace.live}
    past = [each for each in evaluation.findings() if each.check in daily and not each.warn_only]
    bad_days = {each.day for each in past}
    # A first run announces what is wrong now, and nothing of the past.
    known = set(standing.bad_days) if standing else bad_days
    unheard = [each for each in past if each.day not in known and each not in problems and each.day < due]
    since = standing.through - DAY * (2 + table.settle_days) if standing else due
    missed = tuple(_loud([each for each in unheard if each.day >= since], mutes, evaluation, now))

    incident, closed, event = standing.incident if standing else None, None, None
    if problems:
        incident = _extend(incident, problems, bad_days, now)
        if news := _news(incident, problems, loud, missed, now, remind_after):
            event = Event(
                news,
                incident,
                tuple(loud),
                tuple(each for each in missed if each.day < incident.day or _is_worse(incident, each)),
            )
            incident = _as_told(replace(incident, told={}) if news is News.CHANGED else incident, [*loud, *missed], now)
    elif incident:
        closed, incident = _close(incident, evaluation, bad_days, now), None
        if missed or closed.told_at:
            event = Event(News.RECOVERED if closed.told_at else News.MISSED, closed, missed=missed)
    elif missed:
        kept = missed[:KEPT_FINDINGS]
        closed = Incident(
            table.name, missed[0].day, missed[-1].day, now, kept, kept, len(missed), {}, now, now, Ending.RECOVERED
        )
        event = Event(News.MISSED, closed, missed=missed)

    # Days that could not be measured stay to be judged.
    unread = table.profile and evaluation.status(due) is None
    through = max(standing.through, date.min if unread else due) if standing else due - DAY * unread
    remembered = sorted(day for day in known | bad_days if day > through - DAY * (REMEMBERED_DAYS + table.settle_days))
    return Step(Standing(table.name, through, tuple(remembered), incident), [*current, *missed], loud, closed, event)


def days_to_judge(standing: Standing | None, due: date, today: date, at_least: int, at_most: int) -> DayRange:
    """Reach back to before the last run, whose latest days have been measured again since."""
    first = due - DAY * (at_least - 1)
    if standing:
        first = max(min(first, standing.through - 2 * DAY), due - DAY * at_most)
    return DayRange(first, max(due, today))


def _loud(findings: Sequence[Verdict], mutes: Sequence[Mute], evaluation: Evaluation, now: datetime) -> list[Verdict]:
    today = local_day(now, evaluation.evidence.table.zone)
    active = [mute for mute in mutes if mute.until >= today]
    return [each for each in findings if not each.warn_only and not any(mute.covers(each) for mute in active)]


def _extend(incident: Incident | None, problems: list[Verdict], bad_days: set[date], now: datetime) -> Incident:
    kept, last = tuple(problems[:KEPT_FINDINGS]), max(each.day for each in problems)
    if incident:
        return replace(incident, last_day=max(last, incident.last_day), findings=kept, finding_count=len(problems))
    first = min(each.day for each in problems)
    while first - DAY in bad_days:
        first -= DAY
    return Incident(problems[0].table, first, last, now, kept, kept, len(problems))


def _news(
    incident: Incident,
    problems: list[Verdict],
    loud: list[Verdict],
    missed: Sequence[Verdict],
    now: datetime,
    remind_after: timedelta | None,
) -> News | None:
    if loud and not incident.told_at:
        return News.OPENED
    if loud and not any(topic(each) in incident.told for each in problems):
        return News.CHANGED
    if any(_is_worse(incident, each) for each in loud):
        return News.WORSE
    if any(each.day < incident.day or _is_worse(incident, each) for each in missed):
        return News.MISSED
    if loud and remind_after and incident.told_at and now - incident.told_at >= remind_after:
        return News.REMINDER
    return None


def _is_worse(incident: Incident, finding: Verdict) -> bool:
    told = incident.told.get(topic(finding), {})
    if _trait(finding) in told:
        return finding.status is Status.ALERT and finding.severity >= WORSE_BY * told[_trait(finding)]
    if finding.check != "auto":  # unless another check has already told of this very figure
        return not any(trait.startswith(f"{finding.metric} {finding.status} ") for trait in told)
    # During an incident, other figures drift just out of their range as a side effect. That is no news.
    return finding.severity >= WORSE_BY * max(told.values(), default=1)


def _trait(finding: Verdict) -> str:
    return f"{finding.metric} {finding.status} {finding.check}"


def _as_told(incident: Incident, findings: Sequence[Verdict], now: datetime) -> Incident:
    told = {about: dict(traits) for about, traits in incident.told.items()}
    for finding in findings:
        traits = told.setdefault(topic(finding), {})
        traits[_trait(finding)] = max(traits.get(_trait(finding), 1.0), finding.severity)
    return replace(incident, told=told, told_at=now)


def _close(incident: Incident, evaluation: Evaluation, bad_days: set[date], now: datetime) -> Incident:
    last, labels = incident.last_day, evaluation.evidence.labels
    while last + DAY in bad_days:
        last += DAY
    lead = incident.findings[0]
    if any(label.kind is not LabelKind.INCIDENT and label.day >= incident.day for label in labels):
        ending = Ending.LABELLED
    elif (last - incident.day).days >= 2 and any(
        _still_off(each, incident.day, evaluation) for each in incident.findings
    ):
        ending = Ending.SETTLED
    elif lead.status is Status.ERROR or lead.metric == "schema" or _trace_of(lead, evaluation):
        ending = Ending.RECOVERED
    else:
        ending = Ending.UNWATCHED
    return replace(incident, last_day=last, closed_at=now, ending=ending)


def _trace_of(finding: Verdict, evaluation: Evaluation) -> Trace | None:
    traces = evaluation.find(finding.column, finding.metric)
    return next((each for each in traces if (each.check, each.item) == (finding.check, finding.item)), None)


def _still_off(finding: Verdict, since: date, evaluation: Evaluation) -> bool:
    """Whether a check went quiet because the change became usual, rather than because it ended."""
    panel, due = evaluation.evidence.panel, evaluation.evidence.due
    if finding.metric == "schema":
        types = [
            each.schema.get(finding.column or "") for each in panel.profiles if each and each.day in (finding.day, due)
        ]
        return len(types) == 2 and types[0] == types[1]
    trace = _trace_of(finding, evaluation)
    latest = trace and trace.verdict(due)
    if not latest or latest.value is None or finding.value is None or finding.expected is None:
        return False
    usual, change = finding.expected, finding.value - finding.expected
    if finding.metric == "row_count" and usual:  # a quiet Sunday must not pass for the drop of the Tuesday before
        position = panel.position(due) - 7 * ((due - since).days // 7 + 1)
        usual = panel.rows[position] if 0 <= position < len(panel.rows) else usual
        change *= usual / finding.expected
    # A figure that was barely out of range says little by staying near.
    return finding.severity > 1.2 and bool(change) and (latest.value - usual) / change > 0.7
