"""Events as Slack messages that can be acted on from a phone, within Slack's limits, with table text kept inert."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any
from urllib.parse import urlencode
from uuid import uuid4

from healthlib import phrases
from healthlib.alerts.incidents import Event
from healthlib.alerts.records import Ending, Message, News
from healthlib.checks.ranking import distinct, topic
from healthlib.config import Config
from healthlib.model import Status, Verdict

MAX_LINES = 10
MAX_LINE = 280  # ten of them fit one section of 3,000 characters
MAX_SEPARATE = 8  # with more news of one kind for one channel, a single message lists the tables

_SLACK_ID = re.compile(r"<?@?([UW][A-Z0-9]{6,})>?")
_GROUP_ID = re.compile(r"(?:<!subteam\^)?(S[A-Z0-9]{6,})>?")
_ENDINGS = {
    Ending.RECOVERED: ("has recovered", ""),
    Ending.SETTLED: ("has settled at a new normal", "The change lasted, so it is now the baseline. It was not undone."),
    Ending.LABELLED: ("is fine again", "A label explains the days in question."),
    Ending.UNWATCHED: ("has no open finding", "The check that fired no longer applies."),
}


@dataclass(frozen=True)
class Draft:
    """A message's parts, as plain text."""

    title: str
    context: str = ""
    lines: Sequence[str] = ()
    more: int = 0
    notes: Sequence[str] = ()
    link: str | None = None
    owners: Sequence[str] = field(default_factory=tuple)

    @property
    def preview(self) -> str:
        parts = [self.title, self.context, *self.owners, self.link or "", *self._bullets, *self.notes, self._rest]
        return "\n".join(filter(None, parts))

    @property
    def payload(self) -> dict[str, Any]:
        # Only the link and the mentions are markup. All that comes from a table goes into plain_text.
        markup = [
            *map(_mention, self.owners[:20]),
            *([f"<{_escape(self.link)}|Open in healthlib>"] if self.link else []),
        ]
        blocks: list[dict[str, Any]] = [{"type": "header", "text": _plain(self.title, 150)}]
        if self.context:
            blocks.append({"type": "section", "text": _plain(self.context, 3000)})
        if markup:
            blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": "  ".join(markup), "verbatim": True}})
        for text in ("\n".join(self._bullets), "\n".join(self.notes), self._rest):
            if text:
                blocks.append({"type": "section", "text": _plain(text, 3000)})
        headline = _fit(": ".join([self.title, *self.lines[:1]]), 400)
        return {"text": headline, "blocks": blocks, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}

    @property
    def _bullets(self) -> list[str]:
        return [f"• {_cut(' '.join(line.split()), MAX_LINE)}" for line in self.lines]

    @property
    def _rest(self) -> str:
        return f"and {self.more} more" if self.more else ""


def compose(events: Sequence[Event], config: Config, now: datetime, after: str | None = None) -> list[Message]:
    """A message for each event, except that tables which share a failure share a message.

    `after` is the key of the last message that is still waiting, which these must follow whatever the clock says.
    """
    start = int(after.partition("/")[0]) + 1 if after else 0
    messages: list[Message] = []
    for webhook_env, group in _grouped(events, config):
        draft = draft_of(group[0], config) if len(group) == 1 else _digest(group, config)
        incidents = {event.incident.table: event.incident.key for event in group}
        key = f"{start + len(messages):08}/{uuid4().hex}"
        messages.append(Message(key, now, group[0].news, webhook_env, incidents, draft.payload, draft.preview))
    return messages


def draft_of(event: Event, config: Config) -> Draft:
    incident = event.incident
    name, shown = incident.table, _leading(event.findings)
    lines = [each.message for each in shown]
    earlier = _leading(event.missed, by_day=True)[: MAX_LINES - len(lines)]
    lines += [f"On {each.day}: {each.message}" for each in earlier]
    notes = [f"Why: {event.why}"] if event.why else []
    lead = (*event.findings, *event.missed, *incident.findings)[0]
    days = (incident.last_day - incident.day).days + 1
    if event.news is News.RECOVERED:
        verb, note = _ENDINGS[incident.ending or Ending.RECOVERED]
        title, context = f"{name} {verb}", f"It was unwell {_span(incident.day, incident.last_day)}. {note}".strip()
        notes.append(f"It was: {_cut(incident.first_findings[0].message, MAX_LINE)}")
    elif event.news is News.MISSED:
        title = f"{name} was unwell {_span(event.missed[0].day, event.missed[-1].day)}"
        context = "This came to light only now." + (" The latest day is fine." if incident.closed_at else "")
        lead = event.missed[0]
    else:
        state = "could not be checked" if lead.status is Status.ERROR else "is unwell"
        title = {
            News.WORSE: f"{name} got worse",
            News.CHANGED: f"{name} {state}, for a new reason",
            News.REMINDER: f"Still open: {name} {state}",
        }.get(event.news, f"{name} {state}")
        context = f"{lead.day:%a} {lead.day}, " + (
            f"since {incident.day} ({days} days)." if days > 1 else "the first bad day."
        )
    more = len(distinct([*event.findings, *event.missed])) - len(lines)
    return Draft(title, context, lines, more, notes, link_to(lead, config), _owners([event], config))


def link_to(finding: Verdict, config: Config) -> str | None:
    """The table page, opened on the finding's column, metric and day."""
    if not config.settings.dashboard_url:
        return None
    view = {"table": finding.table, "column": finding.column, "metric": finding.metric, "day": finding.day.isoformat()}
    link = f"{config.settings.dashboard_url}/Table?{urlencode({key: value for key, value in view.items() if value})}"
    return link if len(link) < 2000 else config.settings.dashboard_url


def webhook_of(table: str, config: Config) -> str:
    own = config.tables[table].webhook_env if table in config.tables else None
    return own or config.settings.slack.webhook_env


def _grouped(events: Sequence[Event], config: Config) -> Iterator[tuple[str, list[Event]]]:
    channels: dict[tuple[str, News], dict[object, list[Event]]] = {}
    for event in events:
        groups = channels.setdefault((webhook_of(event.incident.table, config), event.news), {})
        groups.setdefault(_shared_failure(event) or (event.incident.table,), []).append(event)
    for (webhook_env, _), groups in channels.items():
        if len(groups) > MAX_SEPARATE:
            yield webhook_env, [event for group in groups.values() for event in group]
        else:
            yield from ((webhook_env, group) for group in groups.values())


def _shared_failure(event: Event) -> str | None:
    lead = (*event.findings, *event.incident.findings)[0]
    return lead.message if lead.status is Status.ERROR and not event.missed else None


def _digest(events: Sequence[Event], config: Config) -> Draft:
    news, count = events[0].news, len(events)
    failures = {_shared_failure(event) for event in events}
    shared = next(iter(failures)) if len(failures) == 1 else None
    verb = {News.RECOVERED: "are no longer unwell", News.WORSE: "got worse", News.MISSED: "were unwell on earlier days"}
    title = f"{count} tables {verb.get(news, 'could not be checked' if shared else 'are unwell')}"
    lines = []
    for event in events[:MAX_LINES]:
        name, lead = event.incident.table, (*event.findings, *event.missed, *event.incident.findings)[0]
        if news is News.RECOVERED:
            lines.append(f"{name} {_ENDINGS[event.incident.ending or Ending.RECOVERED][0]}")
        else:
            lines.append(name if shared else f"{name}, {lead.day}: {lead.message}")
    context = shared if shared and news is not News.RECOVERED else ""
    return Draft(title, context, lines, count - len(lines), (), config.settings.dashboard_url, _owners(events, config))


def _leading(findings: Sequence[Verdict], by_day: bool = False) -> list[Verdict]:
    """One finding for each column, trait or value that is gone; or one for each day."""
    leads: dict[object, Verdict] = {}
    for finding in findings:
        gone = finding.item if finding.metric == "value_rate" and not finding.value else None
        leads.setdefault(finding.day if by_day else (topic(finding), gone), finding)
    return list(leads.values())[:MAX_LINES]


def _owners(events: Sequence[Event], config: Config) -> list[str]:
    tables = [config.tables.get(event.incident.table) for event in events if event.news is not News.RECOVERED]
    return list(
        dict.fromkeys(filter(None, ((table and table.owner) or config.settings.slack.owner for table in tables)))
    )


def _span(first: date, last: date) -> str:
    return f"on {first}" if first >= last else f"from {first} to {last}"


def _mention(owner: str) -> str:
    """Slack notifies only by id. Any other name is shown as it is."""
    if user := _SLACK_ID.fullmatch(owner):
        return f"<@{user[1]}>"
    if group := _GROUP_ID.fullmatch(owner):
        return f"<!subteam^{group[1]}>"
    return f"<!{owner[1:]}>" if owner in ("@here", "@channel") else _fit(owner, 40)


def _plain(text: str, limit: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": _fit(text, limit), "emoji": False}


def _escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _cut(text: str, limit: int) -> str:
    """Shorten text so that it is within `limit` once escaped, counting as Slack does, in UTF-16 units."""
    length = limit
    while len(_escape(phrases.shorten(text, length)).encode("utf-16-le", "replace")) > 2 * limit:
        length = length * 9 // 10
    return phrases.shorten(text, length)


def _fit(text: str, limit: int) -> str:
    return _escape(_cut(text, limit))
