"""From a table's verdicts to its incident, and to the news that is worth a message. No I/O and no clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from healthlib.alerts.records import Ending, Incident, Mute, News, Standing
from healthlib.checks.evaluation import Evaluation
from healthlib.checks.ranking import topic
from healthlib.days import DAY, DayRange, local_day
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
        if news := _news(incident, loud, missed, now, remind_after):
            event = Event(
                news,
                incident,
                tuple(loud),
                tuple(each for each in missed if each.day < incident.day or _is_worse(incident, each)),
            )
            incident = _as_told(incident, [*loud, *missed], now)
    elif incident:
        closed, incident = _close(incident, evaluation, bad_days, now), None
        if missed or (closed.told_at and _loud(closed.findings, mutes, evaluation, now)):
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
    incident: Incident, loud: list[Verdict], missed: Sequence[Verdict], now: datetime, remind_after: timedelta | None
) -> News | None:
    if loud and not incident.told_at:
        return News.OPENED
    if any(_is_worse(incident, each) for each in loud):
        return News.WORSE
    if any(each.day < incident.day or _is_worse(incident, each) for each in missed):
        return News.MISSED
    if loud and remind_after and incident.told_at and now - incident.told_at >= remind_after:
        return News.REMINDER
    return None


def _is_worse(incident: Incident, finding: Verdict) -> bool:
    if topic(finding) in incident.told:
        return finding.status is Status.ALERT and finding.severity >= WORSE_BY * incident.told[topic(finding)]
    # During an incident, other columns drift just out of their range as a side effect. That is no news.
    return finding.check != "auto" or finding.severity >= WORSE_BY


def _as_told(incident: Incident, findings: Sequence[Verdict], now: datetime) -> Incident:
    told = dict(incident.told)
    for finding in findings:
        told[topic(finding)] = max(told.get(topic(finding), 1.0), finding.severity)
    return replace(incident, told=told, told_at=now)


def _close(incident: Incident, evaluation: Evaluation, bad_days: set[date], now: datetime) -> Incident:
    evidence, lead = evaluation.evidence, incident.first_findings[0]
    last = incident.last_day
    while last + DAY in bad_days:
        last += DAY
    traces = [
        each for each in evaluation.find(lead.column, lead.metric) if (each.check, each.item) == (lead.check, lead.item)
    ]
    latest = traces[0].verdict(evidence.due) if traces and not traces[0].live else None
    if any(label.kind is not LabelKind.INCIDENT and label.day >= incident.day for label in evidence.labels):
        ending = Ending.LABELLED
    elif _still_off(incident, latest, evaluation):
        ending = Ending.SETTLED
    else:
        ending = (
            Ending.RECOVERED if traces or lead.status is Status.ERROR or lead.metric == "schema" else Ending.UNWATCHED
        )
    return replace(incident, last_day=last, closed_at=now, ending=ending)


def _still_off(incident: Incident, latest: Verdict | None, evaluation: Evaluation) -> bool:
    """Whether the checks went quiet because the change became usual, rather than because it ended."""
    evidence, lead, last, first_day = (
        evaluation.evidence,
        incident.first_findings[0],
        incident.findings[0],
        incident.day,
    )
    if lead.metric == "schema":
        column = evidence.panel.columns.get(lead.column or "")
        then, now = (evidence.panel.position(day) for day in (last.day, evidence.due))
        types = [day and day.type for day in column.days] if column else []
        return not types or (0 <= then < now and types[then] == types[now] and bool(evaluation.findings(last.day)))
    if latest is None or latest.value is None or lead.value is None or lead.expected is None or lead.check == "compare":
        return False
    usual, change = lead.expected, lead.value - lead.expected
    if lead.metric == "row_count" and usual:  # a quiet Sunday must not pass for the drop of the Tuesday before
        weeks = (latest.day - first_day).days // 7 + 1
        position = evidence.panel.position(latest.day) - 7 * weeks
        usual = evidence.panel.rows[position] if position >= 0 else usual
        change *= usual / lead.expected
    return bool(change) and (last.day - first_day).days >= 2 and (latest.value - usual) / change > 0.5
