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
    incident, period = event.incident, period_of(event, config)
    lead = _lead(event)
    lines, more = lines_of(event, config)
    notes = notes_of(event, config)
    if event.news is MessageKind.RECOVERED:
        if days := closing.days_still_wrong(event, period):
            notes.append(f"Still wrong: {listed(days)}.")
        notes.append(f"It was: {phrases.shorten(sentence(closing.ended_finding(incident), config), MAX_LINE)}")
        context = closing.context(event, span(incident.day, incident.last_day, period), period)
        title, tone = closing.title(event, period), closing_tone([event])
        return Message(title, context, lines, more, notes, link_to(lead, config), tone=tone)

    if event.news is MessageKind.MISSED:
        title = f"{incident.table} was unwell {_missed_days(event, period)}"
        context = "This came to light only now." + (f" Later {period.name}s are good." if incident.closed_at else "")
        lead = event.missed[0]
        gist = sentence(lead, config)
    else:
        title, gist = _open_title(event, lead), lines[0] if lines else ""
        began = incident.since or incident.day
        days_open = period.between(began, incident.last_day) + 1
        when = f"{lead.day:%a} {lead.day}" if period == DAILY else period.heading(lead.day)
        since = f"since {period.title(began)} ({days_open} {period.name}s)"
        first = "" if lead.is_late else f", the first bad {period.name}"
        context = f"{when}, {since}." if days_open > 1 else f"{when}{first}."
        notes += advice([lead.table], lead, _days_to_mark(lead, (*event.findings, *event.missed)), config)
    if event.affected:
        title += f", and it has reached {phrases.plural(len(event.affected), 'table')} downstream"
    return Message(title, context, lines, more, notes, link_to(lead, config), owners([event], config), gist=gist)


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
        return span(spans[0].first, spans[0].last, period)
    return f"{'on' if period == DAILY else 'in'} {listed(spans)}"


def lines_of(event: Event, config: Config) -> tuple[list[str], int]:
    """Those that are shown, and how many more there would be."""
    lines: list[str] = []
    more, period = 0, period_of(event, config)
    # The newest day that is late says since when there are no rows.
    missed = [each for each in event.missed if not (each.is_late and _lead(event).is_late and event.findings)]
    for findings, is_earlier in ((distinct(event.findings), False), (distinct(missed), True)):
        leads = set(leading(findings, by_day=is_earlier))
        for group in grouping.grouped(grouping.one_way(findings)):
            said = sentence(group[0], config)
            when = f"{'On' if period == DAILY else 'In'} {period.title(group[0].day)}"
            line = grouping.with_other_columns(f"{when}: {said}" if is_earlier else said, group)
            if line in lines:  # one failure may stop several checks
                continue
            if len(lines) < MAX_LINES and leads.intersection(group):
                lines.append(line)
            else:
                more += 1
    return lines, more


def _lead(event: Event) -> Verdict:
    return (*event.findings, *event.missed, *event.incident.findings)[0]


def period_of(event: Event, config: Config) -> Period:
    table = config.tables.get(event.incident.table)
    return table.step if table else DAILY


def closing_tone(events: Sequence[Event]) -> Literal["success", "warning"]:
    return "warning" if any(map(closing.leaves_something_wrong, events)) else "success"


def sentence(finding: Verdict, config: Config) -> str:
    """A message never gives `finding.message` itself, which may hold one row's value."""
    return sendable(finding, config.tables.get(finding.table))


def notes_of(event: Event, config: Config) -> list[str]:
    """What it has reached, why, and who has it."""
    notes, ack = _downstream(event, config), event.incident.ack
    if event.why:
        notes.append(f"Why: {event.why}")
    if ack and not event.incident.closed_at:
        notes.append(phrases.shorten(str(ack), MAX_LINE))
    return notes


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
        *(phrases.shorten(f"In {effect.table}: {sentence(effect, config)}", MAX_LINE) for effect in effects),
    ]


def with_parts(built: Mapping[str, Reach], named: Collection[str]) -> list[str]:
    """Tables with what is reached of each. Of those that are `named` already, only columns are news."""
    return [f"{name} ({reached_parts(reach)})" for name, reach in built.items() if reach.columns or name not in named]


def exposures(config: Config, tables: Sequence[str]) -> list[str]:
    return [each for name in tables if name in config.tables for each in config.tables[name].exposures]


def names(found: Sequence[str]) -> str:
    found = list(dict.fromkeys(found))
    return ", ".join(found[:MAX_NAMES]) + f" and {len(found) - MAX_NAMES} more" * (len(found) > MAX_NAMES)


def _days_to_mark(finding: Verdict, shown: Sequence[Verdict]) -> DayRange:
    together = [each for each in shown if each.is_of_a_changed_day] if finding.is_of_a_changed_day else [finding]
    together += [each for each in shown if finding.is_late and each.is_late]
    return DayRange(min(each.since or each.day for each in together), max(each.day for each in together))


def advice(
    tables: Sequence[str], finding: Verdict, days: DayRange, config: Config, fixed: Collection[str] = ()
) -> list[str]:
    """The commands that accept a finding, on these days of these tables. No new normal settles those in `fixed`."""
    if finding.table not in config.tables:
        return []
    is_awaited = finding.is_late and finding.kind.is_automatic
    if not (is_awaited or can_accept(config.tables[finding.table], finding)):
        return []
    option = "" if config.path.name == "healthlib.toml" else f" --config {shlex.quote(config.path.name)}"
    period, movable = config.tables[finding.table].period, [name for name in tables if name not in fixed]
    when = f"--day {days.first}" if days.first == days.last else f"--from {days.first} --to {days.last}"
    once = f"healthlib label expected {_flags(tables)} {when}{option}"
    lasting = f"healthlib label new_normal {_flags(movable)} --day {days.first}{option}"
    if finding.is_late:
        ended = f"If {'a' if tables[1:] else 'the'} table has ended, set until."
        return [f"It ends when the rows come. {ended} If these have none to come: {once}"]
    if finding.kind.is_of_the_past:  # lost or rewritten rows do not pass with the day
        return [f"If this is intended, accept it: {lasting}"]
    unusual = f"If it is one unusual {period}, mark it"
    if days.first != days.last:
        unusual = f"If only these {period}s are unusual, mark them"
    advised = [f"{unusual}: {once}"]
    if movable:
        advised.append(f"If it is a lasting change, accept it: {lasting}")
    if fixed:
        advised.append(f"A lasting change needs a new limit in {names(list(fixed))}.")
    return advised


def _flags(tables: Sequence[str]) -> str:
    return " ".join(f"--table {shlex.quote(name)}" for name in tables)


def link_to(finding: Verdict, config: Config) -> str | None:
    """The table page, which opens on the incident that holds the finding, and on its column, metric and day."""
    if not config.settings.dashboard_url or finding.table not in config.tables:
        return link_to_all(config)
    view = {"table": finding.table, "column": finding.column, "metric": finding.metric, "day": finding.day.isoformat()}
    link = f"{config.settings.dashboard_url}/Table?{urlencode({key: value for key, value in view.items() if value})}"
    return link if len(link) < 2000 else link_to_all(config)


def link_to_all(config: Config) -> str | None:
    return f"{config.settings.dashboard_url}/Incidents" if config.settings.dashboard_url else None


def leading(findings: Sequence[Verdict], by_day: bool = False) -> list[Verdict]:
    """One finding for each column, relation, trait, group or value that is gone; or one for each day."""
    leads: dict[object, Verdict] = {}
    for finding in grouping.one_way(findings):
        gone = finding.item if metric_of(finding.metric).per_value and not finding.value else None
        group = finding.series_key.segment if finding.metric == "sum" or metric_of(finding.metric).is_custom else None
        leads.setdefault(finding.day if by_day else (topic(finding), gone, group), finding)
    return list(leads.values())


def owners(events: Sequence[Event], config: Config) -> list[str]:
    tables = [config.tables.get(name) for event in events for name in (event.incident.table, *event.affected)]
    named = ((table and table.owner) or config.settings.slack.owner for table in tables)
    return list(dict.fromkeys(owner for each in named for owner in each))


def span(first: date, last: date, period: Period) -> str:
    if first >= last:
        return f"{'on' if period == DAILY else 'in'} {period.title(first)}"
    return f"from {DayRange(first, last, period)}"
