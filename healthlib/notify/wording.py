"""What a message says about an event."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import Literal
from urllib.parse import urlencode

from healthlib import phrases
from healthlib.checks.ranking import distinct
from healthlib.config import Config
from healthlib.config.lineage import Reach
from healthlib.incidents.accepting import can_accept
from healthlib.incidents.faults import reached_by, reached_parts
from healthlib.model.catalogue import metric_of
from healthlib.model.days import DAILY, DayRange, Period, listed, runs
from healthlib.model.findings import Ending, topic
from healthlib.model.incidents import Event, MessageKind
from healthlib.model.verdicts import Status, Verdict
from healthlib.notify import closing, grouping
from healthlib.notify.messages import MAX_LINE, MAX_LINES, Message
from healthlib.notify.rounding import sendable

MAX_NAMES = 20
MAX_EFFECTS = 3


def message_of(event: Event, config: Config) -> Message:
    incident, period = event.incident, _period(event, config)
    lead = _lead(event)
    lines, more = _lines(event, config)
    notes = _downstream(event, config)
    if event.news is MessageKind.RECOVERED:
        if days := closing.days_still_wrong(event, period):
            notes.append(f"Still wrong: {listed(days)}.")
        notes.append(f"It was: {phrases.shorten(_sentence(closing.ended_finding(incident), config), MAX_LINE)}")
        context = closing.context(event, _span(incident.day, incident.last_day, period), period)
        title, tone = closing.title(event, period), _closing_tone([event])
        return Message(title, context, lines, more, notes, link_to(lead, config), tone=tone)

    if event.why:
        notes.append(f"Why: {event.why}")
    if event.news is MessageKind.MISSED:
        title = f"{incident.table} was unwell {_missed_days(event, period)}"
        context = "This came to light only now." + (f" Later {period.name}s are good." if incident.closed_at else "")
        lead = event.missed[0]
        gist = _sentence(lead, config)
    else:
        title, gist = _open_title(event, lead), lines[0] if lines else ""
        days_open = period.between(incident.day, incident.last_day) + 1
        when = f"{lead.day:%a} {lead.day}" if period == DAILY else period.heading(lead.day)
        since = f"since {period.title(incident.day)} ({days_open} {period.name}s)"
        first = "" if lead.is_late else f", the first bad {period.name}"
        context = f"{when}, {since}." if days_open > 1 else f"{when}{first}."
        notes += _what_to_do(lead, (*event.findings, *event.missed), config)
    if event.affected:
        title += f", and it has reached {phrases.plural(len(event.affected), 'table')} downstream"
    return Message(title, context, lines, more, notes, link_to(lead, config), _owners([event], config), gist=gist)


def _open_title(event: Event, lead: Verdict) -> str:
    name, is_error = event.incident.table, lead.status is Status.ERROR
    state = "could not be checked" if is_error else "is late" if lead.is_late else "is unwell"
    return {
        MessageKind.WORSE: f"{name} {state}, and its findings stay open" if is_error else f"{name} got worse",
        MessageKind.CHANGED: f"{name} {state}, for a new reason",
        MessageKind.REMINDER: f"Still open: {name} {state}",
    }.get(event.news, f"{name} {state}")


def _missed_days(event: Event, period: Period) -> str:
    spans = runs((finding.day for finding in event.missed), period)
    if len(spans) == 1:
        return _span(spans[0].first, spans[0].last, period)
    return f"{'on' if period == DAILY else 'in'} {listed(spans)}"


def _lines(event: Event, config: Config) -> tuple[list[str], int]:
    """Those that are shown, and how many more there would be."""
    lines: list[str] = []
    more, period = 0, _period(event, config)
    # The newest day that is late says since when there are no rows.
    missed = [each for each in event.missed if not (each.is_late and _lead(event).is_late and event.findings)]
    for findings, is_earlier in ((distinct(event.findings), False), (distinct(missed), True)):
        leads = set(leading(findings, by_day=is_earlier))
        for group in grouping.grouped(grouping.one_way(findings)):
            sentence = _sentence(group[0], config)
            when = f"{'On' if period == DAILY else 'In'} {period.title(group[0].day)}"
            line = grouping.with_other_columns(f"{when}: {sentence}" if is_earlier else sentence, group)
            if line in lines:  # one failure may stop several checks
                continue
            if len(lines) < MAX_LINES and leads.intersection(group):
                lines.append(line)
            else:
                more += 1
    return lines, more


def _lead(event: Event) -> Verdict:
    return (*event.findings, *event.missed, *event.incident.findings)[0]


def _period(event: Event, config: Config) -> Period:
    table = config.tables.get(event.incident.table)
    return table.step if table else DAILY


def _closing_tone(events: Sequence[Event]) -> Literal["success", "warning"]:
    return "warning" if any(map(closing.leaves_something_wrong, events)) else "success"


def _sentence(finding: Verdict, config: Config) -> str:
    """A message never gives `finding.message` itself, which may hold one row's value."""
    return sendable(finding, config.tables.get(finding.table))


def _downstream(event: Event, config: Config) -> list[str]:
    """The tables and exposures that it has reached."""
    if event.news is MessageKind.RECOVERED:
        wrong = [each.table for each in event.effects]
        parts = {"It had reached": event.affected, "Still wrong downstream": wrong}
        if event.incident.ending is Ending.RECOVERED:  # a table that looks usual gives no sign of whether it was
            fed = reached_by(config, event.incident.table, event.incident.findings)
            parts["Rebuild from the repaired rows"] = [x for x in fed if fed[x].is_certain and x not in event.affected]
        return [f"{words}: {names(found)}." for words, found in parts.items() if found]
    reached = reached_by(config, event.incident.table, [*event.findings, *event.missed])
    built = {name: reach for name, reach in reached.items() if reach.is_certain}
    parts = {
        "Tables affected": event.affected,
        "Built from it": with_parts(built, event.affected),
        "May be built from it": [name for name in reached if name not in (*built, *event.affected)],
        "Exposures affected": exposures(config, [event.incident.table, *event.affected, *built]),
    }
    # What looks the same downstream needs no second line.
    seen = {(each.column, each.metric) for each in (*event.findings, *event.missed)}
    others = {(x.column, x.metric): x for x in reversed(event.effects) if (x.column, x.metric) not in seen}
    effects = [*reversed(others.values())][:MAX_EFFECTS]
    return [
        *(f"{words}: {names(found)}." for words, found in parts.items() if found),
        *(phrases.shorten(f"In {effect.table}: {_sentence(effect, config)}", MAX_LINE) for effect in effects),
    ]


def with_parts(built: Mapping[str, Reach], named: Collection[str]) -> list[str]:
    """Tables with what is reached of each. Of those that are `named` already, only columns are news."""
    return [f"{name} ({reached_parts(reach)})" for name, reach in built.items() if reach.columns or name not in named]


def exposures(config: Config, tables: Sequence[str]) -> list[str]:
    return [each for name in tables if name in config.tables for each in config.tables[name].exposures]


def names(found: Sequence[str]) -> str:
    found = list(dict.fromkeys(found))
    return ", ".join(found[:MAX_NAMES]) + f" and {len(found) - MAX_NAMES} more" * (len(found) > MAX_NAMES)


def _what_to_do(finding: Verdict, shown: Sequence[Verdict], config: Config) -> list[str]:
    if finding.table not in config.tables:
        return []
    is_awaited = finding.is_late and finding.kind.is_automatic
    if not (is_awaited or can_accept(config.tables[finding.table], finding)):
        return []
    option = "" if config.path.name == "healthlib.toml" else f" --config {shlex.quote(config.path.name)}"
    table, period = shlex.quote(finding.table), config.tables[finding.table].period
    together = [each for each in shown if each.is_of_a_changed_day] if finding.is_of_a_changed_day else [finding]
    together += [each for each in shown if is_awaited and each.is_late]
    first, last = min(each.since or each.day for each in together), max(each.day for each in together)
    days = f"--day {first}" if first == last else f"--from {first} --to {last}"
    once = f"healthlib label expected --table {table} {days}{option}"
    lasting = f"healthlib label new_normal --table {table} --day {first}{option}"
    if finding.is_late:
        return [f"It ends when the rows come. If the table has ended, set until. If these have none to come: {once}"]
    if finding.kind.is_of_the_past:  # lost or rewritten rows do not pass with the day
        return [f"If this is intended, accept it: {lasting}"]
    unusual = f"If it is one unusual {period}, mark it"
    if first != last:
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
    if news is MessageKind.RECOVERED:
        return _closing_digest(events, config)
    failures = {shared_failure(event) for event in events}
    shared = (next(iter(failures)) or "") if len(failures) == 1 else ""
    verb = {MessageKind.WORSE: "got worse", MessageKind.MISSED: "were unwell on earlier days"}
    title = f"{count} tables {verb.get(news, 'could not be checked' if shared else 'are unwell')}"
    lines = [event.incident.table if shared else _table_line(event, config) for event in events[:MAX_LINES]]
    gist = shared or names([event.incident.table for event in events])
    link, owners = _link_to_all(config), _owners(events, config)
    return Message(title, shared, lines, count - len(lines), (), link, owners, gist=gist)


def _table_line(event: Event, config: Config) -> str:
    findings = event.findings or event.missed or event.incident.findings
    group = grouping.grouped(grouping.one_way(distinct(findings)))[0]
    when = _period(event, config).title(group[0].day)
    return grouping.with_other_columns(f"{event.incident.table}, {when}: {_sentence(group[0], config)}", group)


def _closing_digest(events: Sequence[Event], config: Config) -> Message:
    """The tables that are left with something wrong come first, so that they are among those shown."""
    count, left_wrong = len(events), sum(map(closing.leaves_something_wrong, events))
    are_checked = all(event.incident.ending is Ending.CHECKED for event in events)
    if are_checked:
        title = f"{count} tables can be checked again"
    else:
        title = f"{count} incidents have ended" if left_wrong else f"{count} tables have no open incident now"
    if left_wrong:
        title += f", but {phrases.plural(left_wrong, 'table has', 'tables have')} something still wrong"
    lines = []
    for event in sorted(events, key=closing.leaves_something_wrong, reverse=True)[:MAX_LINES]:
        period = _period(event, config)
        days = closing.days_still_wrong(event, period)
        lines.append(closing.title(event, period) + (f". Still wrong: {listed(days)}" if days else ""))
    return Message(title, "", lines, count - len(lines), (), _link_to_all(config), tone=_closing_tone(events))


def leading(findings: Sequence[Verdict], by_day: bool = False) -> list[Verdict]:
    """One finding for each column, relation, trait, group or value that is gone; or one for each day."""
    leads: dict[object, Verdict] = {}
    for finding in grouping.one_way(findings):
        gone = finding.item if metric_of(finding.metric).per_value and not finding.value else None
        group = finding.series_key.segment if finding.metric == "sum" or metric_of(finding.metric).is_custom else None
        leads.setdefault(finding.day if by_day else (topic(finding), gone, group), finding)
    return list(leads.values())


def _owners(events: Sequence[Event], config: Config) -> list[str]:
    tables = [config.tables.get(name) for event in events for name in (event.incident.table, *event.affected)]
    return list(
        dict.fromkeys(filter(None, ((table and table.owner) or config.settings.slack.owner for table in tables)))
    )


def _span(first: date, last: date, period: Period) -> str:
    if first >= last:
        return f"{'on' if period == DAILY else 'in'} {period.title(first)}"
    return f"from {DayRange(first, last, period)}"
