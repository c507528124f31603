"""What a message says about an event."""

import shlex
from collections.abc import Sequence
from datetime import date
from urllib.parse import urlencode

from healthlib import phrases
from healthlib.checks.ranking import distinct
from healthlib.config import Config
from healthlib.incidents.accepting import can_accept
from healthlib.model.catalogue import metric_of
from healthlib.model.days import DAILY, DayRange, Period, listed
from healthlib.model.findings import Ending, topic
from healthlib.model.incidents import Event, MessageKind
from healthlib.model.verdicts import Status, Verdict
from healthlib.notify.messages import MAX_LINE, MAX_LINES, Message
from healthlib.notify.rounding import sendable

_ENDINGS = {
    Ending.RECOVERED: ("has recovered", ""),
    Ending.UNREPAIRED: ("has good new days, but its bad ones are not repaired", ""),
    Ending.SETTLED: ("has settled at a new normal", "The change did no harm and lasted, so it is now the baseline."),
    Ending.WITHDRAWN: (
        "was not broken",
        "Its newest rows go on changing as they age, which is allowed for from now on.",
    ),
    Ending.MISTIMED: ("was judged by a wrong clock", "That run's clock was ahead, and its days have not come yet."),
    Ending.LABELLED: ("is fine again", "A label accepts the change."),
    Ending.UNWATCHED: (
        "is no longer checked for this",
        "The table or its check left the config.",
    ),
}
MAX_NAMES = 20
MAX_EFFECTS = 3


def message_of(event: Event, config: Config) -> Message:
    incident = event.incident
    name, shown = incident.table, leading(distinct(event.findings))
    lines = list(dict.fromkeys(_sentence(each, config) for each in shown))  # one failure may stop several checks
    earlier = leading(event.missed, by_day=True)[: MAX_LINES - len(lines)]
    lines += [f"On {each.day}: {_sentence(each, config)}" for each in earlier]
    notes = [f"Why: {event.why}"] if event.why else []
    lead = (*event.findings, *event.missed, *incident.findings)[0]
    period = config.tables[name].step if name in config.tables else DAILY
    days = period.between(incident.day, incident.last_day) + 1
    if event.news is MessageKind.RECOVERED:
        began = "It was reported" if incident.ending in (Ending.WITHDRAWN, Ending.MISTIMED) else "It was unwell"
        verb, note = _ENDINGS[incident.ending or Ending.RECOVERED]
        title, context = (
            f"{name} {verb}",
            f"{began} {_span(incident.day, incident.last_day, period)}. {note}".strip(),
        )
        if incident.bad_days:
            notes.append(f"Still wrong: {listed(incident.bad_days)}.")
        notes.append(f"It was: {phrases.shorten(_sentence(incident.first_findings[0], config), MAX_LINE)}")
    elif event.news is MessageKind.MISSED:
        title = f"{name} was unwell {_span(event.missed[0].day, event.missed[-1].day, period)}"
        context = "This came to light only now." + (f" Later {period.name}s are good." if incident.closed_at else "")
        lead = event.missed[0]
    else:
        state = "could not be checked" if (is_error := lead.status is Status.ERROR) else "is unwell"
        notes += _how_to_accept(lead, config)
        title = {
            MessageKind.WORSE: f"{name} {state}, and its findings stay open" if is_error else f"{name} got worse",
            MessageKind.CHANGED: f"{name} {state}, for a new reason",
            MessageKind.REMINDER: f"Still open: {name} {state}",
        }.get(event.news, f"{name} {state}")
        when = f"{lead.day:%a} {lead.day}" if period == DAILY else period.title(lead.day).capitalize()
        since = f"since {period.title(incident.day)} ({days} {period.name}s)"
        context = f"{when}, {since if days > 1 else f'the first bad {period.name}'}."
    notes = [*_downstream(event, config), *notes]
    if event.affected and event.news is not MessageKind.RECOVERED:
        title += f", and it has reached {phrases.plural(len(event.affected), 'table')} downstream"
    more = len(distinct([*event.findings, *event.missed])) - len(shown) - len(earlier)
    return Message(title, context, lines, more, notes, link_to(lead, config), _owners([event], config))


def _sentence(finding: Verdict, config: Config) -> str:
    """A message never gives `finding.message` itself, which may hold one row's value."""
    return sendable(finding, config.tables.get(finding.table))


def _downstream(event: Event, config: Config) -> list[str]:
    """The tables and exposures that it has reached."""
    if event.news is MessageKind.RECOVERED:
        wrong = [each.table for each in event.effects]
        parts = {"It had reached": event.affected, "Still wrong downstream": wrong}
        return [f"{words}: {names(found)}." for words, found in parts.items() if found]
    readers = exposures(config, [event.incident.table, *event.affected])
    parts = {"Tables affected": event.affected, "Exposures affected": readers}
    # What looks the same downstream needs no second line.
    seen = {(each.column, each.metric) for each in (*event.findings, *event.missed)}
    others = {(x.column, x.metric): x for x in reversed(event.effects) if (x.column, x.metric) not in seen}
    effects = [*reversed(others.values())][:MAX_EFFECTS]
    return [
        *(f"{words}: {names(found)}." for words, found in parts.items() if found),
        *(phrases.shorten(f"In {effect.table}: {_sentence(effect, config)}", MAX_LINE) for effect in effects),
    ]


def exposures(config: Config, tables: Sequence[str]) -> list[str]:
    return [each for name in tables if name in config.tables for each in config.tables[name].exposures]


def names(found: Sequence[str]) -> str:
    found = list(dict.fromkeys(found))
    return ", ".join(found[:MAX_NAMES]) + f" and {len(found) - MAX_NAMES} more" * (len(found) > MAX_NAMES)


def _how_to_accept(finding: Verdict, config: Config) -> list[str]:
    if finding.table not in config.tables or not can_accept(config.tables[finding.table], finding):
        return []
    option = "" if config.path.name == "healthlib.toml" else f" --config {shlex.quote(config.path.name)}"
    table, period = shlex.quote(finding.table), config.tables[finding.table].period
    first = finding.since or finding.day
    days = f"--day {first}" if first == finding.day else f"--from {first} --to {finding.day}"
    once = f"healthlib label expected --table {table} {days}{option}"
    lasting = f"healthlib label new_normal --table {table} --day {first}{option}"
    if finding.kind.is_of_the_past:  # lost or rewritten rows do not pass with the day
        return [f"If this is intended, accept it: {lasting}"]
    unusual = f"If it is one unusual {period}, mark it"
    if first != finding.day:
        unusual = f"If only these {period}s are unusual, mark them"
    return [f"{unusual}: {once}", f"If it is a lasting change, accept it: {lasting}"]


def link_to(finding: Verdict, config: Config) -> str | None:
    """The table page, which opens on the incident that holds the finding, and on its column, metric and day."""
    if not config.settings.dashboard_url or finding.table not in config.tables:
        return _link_to_all(config)
    view = {"table": finding.table, "column": finding.column, "metric": finding.metric, "day": finding.day.isoformat()}
    link = f"{config.settings.dashboard_url}/Table?{urlencode({key: value for key, value in view.items() if value})}"
    return link if len(link) < 2000 else _link_to_all(config)


def _link_to_all(config: Config) -> str | None:
    return f"{config.settings.dashboard_url}/Incidents" if config.settings.dashboard_url else None


def shared_failure(event: Event) -> str | None:
    lead = (*event.findings, *event.incident.findings)[0]
    return lead.message if lead.status is Status.ERROR and not event.missed else None


def digest_of(events: Sequence[Event], config: Config) -> Message:
    news, count = events[0].news, len(events)
    failures = {shared_failure(event) for event in events}
    shared = next(iter(failures)) if len(failures) == 1 else None
    verb = {
        MessageKind.RECOVERED: "have no open incident now",
        MessageKind.WORSE: "got worse",
        MessageKind.MISSED: "were unwell on earlier days",
    }
    title = f"{count} tables {verb.get(news, 'could not be checked' if shared else 'are unwell')}"
    lines = []
    for event in events[:MAX_LINES]:
        name, lead = event.incident.table, (*event.findings, *event.missed, *event.incident.findings)[0]
        if news is MessageKind.RECOVERED:
            still = f". Still wrong: {listed(days)}" if (days := event.incident.bad_days) else ""
            lines.append(f"{name} {_ENDINGS[event.incident.ending or Ending.RECOVERED][0]}{still}")
        else:
            lines.append(name if shared else f"{name}, {lead.day}: {_sentence(lead, config)}")
    context = shared if shared and news is not MessageKind.RECOVERED else ""
    return Message(title, context, lines, count - len(lines), (), _link_to_all(config), _owners(events, config))


def leading(findings: Sequence[Verdict], by_day: bool = False) -> list[Verdict]:
    """One finding for each column, trait or value that is gone; or one for each day."""
    leads: dict[object, Verdict] = {}
    for finding in findings:
        gone = finding.item if metric_of(finding.metric).per_value and not finding.value else None
        leads.setdefault(finding.day if by_day else (topic(finding), gone), finding)
    return list(leads.values())[:MAX_LINES]


def _owners(events: Sequence[Event], config: Config) -> list[str]:
    unwell = [event for event in events if event.news is not MessageKind.RECOVERED]
    tables = [config.tables.get(name) for event in unwell for name in (event.incident.table, *event.affected)]
    return list(
        dict.fromkeys(filter(None, ((table and table.owner) or config.settings.slack.owner for table in tables)))
    )


def _span(first: date, last: date, period: Period) -> str:
    if first >= last:
        return f"{'on' if period == DAILY else 'in'} {period.title(first)}"
    return f"from {DayRange(first, last, period)}"
