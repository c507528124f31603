"""Which tables share a message, and what it says of them. No I/O and no clock."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import date

from healthlib import phrases
from healthlib.checks.ranking import distinct
from healthlib.config import Config
from healthlib.model.catalogue import metric_of
from healthlib.model.days import DayRange, Period, listed
from healthlib.model.findings import Ending
from healthlib.model.incidents import Event, MessageKind
from healthlib.model.verdicts import Status, Verdict
from healthlib.notify import closing, grouping, wording
from healthlib.notify.messages import MAX_LINES, Message

MAX_MOVED = 40  # tables in one message, whose command names each
MAX_NOTES = 12  # on single tables


@dataclass(frozen=True)
class Move:
    """A table's volume went one way from one day on, as in a sale, on a holiday, or when a load did not run."""

    verb: str
    first: date
    last: date
    period: Period

    def __str__(self) -> str:
        return f"{self.verb} {wording.span(self.first, self.last, self.period)}"


def shared(events: Sequence[Event], config: Config) -> list[list[int]]:
    """The places of the events that share each message. They are of one kind, and for one channel."""
    groups: dict[Hashable, list[int]] = {}
    moves = {event.incident.table: move_of(event, config) for event in events}
    for place, event in enumerate(events):
        table, move = event.incident.table, moves[event.incident.table]
        # A table that the one above it does not explain has a fault of its own.
        if move and not any(moves.get(above) == move for above in config.graph.above(table)):
            groups.setdefault((move, event.incident.ending), []).append(place)
        else:
            groups.setdefault(_failure(event) or place, []).append(place)
    messages = []
    for key, places in groups.items():
        size = MAX_MOVED if isinstance(key, tuple) else len(places)
        messages += [places[start : start + size] for start in range(0, len(places), size)]
    return messages


def move_of(event: Event, config: Config) -> Move | None:
    """None if anything else is wrong that the same event cannot have brought."""
    incident, findings = event.incident, _findings(event)
    if incident.table not in config.tables or not (lead := _volume(findings)):
        return None
    verb = _verb(lead)
    for finding in findings:
        # A sale changes a table's mix too, which is no harm.
        is_along = _is_volume(finding) and _verb(finding) == verb
        if not is_along and (finding.harm or finding.status is Status.ERROR or not finding.kind.has_learnt_range):
            return None
    days = [finding.since or finding.day for finding in findings if _is_volume(finding)]
    last = incident.last_day if incident.closed_at else max(finding.day for finding in findings)
    if min(finding.since or finding.day for finding in findings) < min(days):
        return None
    return Move(verb, min(days), last, config.tables[incident.table].step)


def message_of(events: Sequence[Event], config: Config) -> Message:
    if len(events) == 1:
        return wording.message_of(events[0], config)
    moves = {move_of(event, config) for event in events}
    move = next(iter(moves)) if len(moves) == 1 and len(events) <= MAX_MOVED else None
    if events[0].news is MessageKind.RECOVERED:
        return _closing(events, move, config)
    return _moved(events, move, config) if move else _listing(events, config)


def _findings(event: Event) -> tuple[Verdict, ...]:
    if event.news is MessageKind.RECOVERED:
        return (*event.incident.first_findings, *event.incident.findings, *event.missed)
    return (*event.findings, *event.missed)


def _is_volume(finding: Verdict) -> bool:
    """Its rows or a figure that adds them up, on its own day. A group that is gone did not move with the rest."""
    if finding.is_late:
        return True
    is_total = finding.metric in ("row_count", "sum") or metric_of(finding.metric).is_custom
    is_gone = finding.segment and not finding.value
    is_of_its_day = not (finding.kind.is_of_the_past or finding.is_of_a_changed_day)
    return is_total and finding.status is Status.ALERT and finding.value is not None and is_of_its_day and not is_gone


def _volume(findings: Sequence[Verdict]) -> Verdict | None:
    """The first of the whole table that no written check has found."""
    whole = (finding for finding in findings if _is_volume(finding) and not finding.segment)
    return next((finding for finding in whole if finding.kind.is_automatic), None)


def _verb(finding: Verdict) -> str:
    if finding.is_late:
        return "had no load"
    edge = next((edge for edge in (finding.expected, finding.high, finding.low) if edge is not None), 0)
    return "rose" if (finding.value or 0) > edge else "fell"


def _failure(event: Event) -> str | None:
    lead = (*event.findings, *event.incident.findings)[0]
    return lead.message if lead.status is Status.ERROR and not event.missed else None


def _moved(events: Sequence[Event], move: Move, config: Config) -> Message:
    tables, lead = [event.incident.table for event in events], _volume(_findings(events[0]))
    assert lead
    start = {MessageKind.REMINDER: "Still open: ", MessageKind.WORSE: "Got worse: "}.get(events[0].news, "")
    told = [wording.lines_of(event, config) for event in events]
    # Each table's first line comes before any table's second.
    ranked = sorted((rank, place) for place, (lines, _) in enumerate(told) for rank in range(len(lines)))
    shown = sorted(ranked[:MAX_LINES], key=lambda pair: pair[::-1])
    lines = [f"{tables[place]}: {told[place][0][rank]}" for rank, place in shown]
    more = len(ranked) - len(shown) + sum(rest for _, rest in told)
    days = DayRange(move.first, move.last, move.period)
    notes = [*_notes(events, config), *wording.advice(tables, lead, days, config)]
    context = "They moved together, though none is built from another, so the cause is likely one."
    link, owners = wording.link_to_all(config), wording.owners(events, config)
    title = f"{start}{len(tables)} tables {move}"
    return Message(title, context, lines, more, notes, link, owners, gist=wording.names(tables))


def _notes(events: Sequence[Event], config: Config) -> list[str]:
    notes = [f"{event.incident.table}: {note}" for event in events for note in wording.notes_of(event, config)]
    return [phrases.shorten(note, 400) for note in notes[:MAX_NOTES]]


def _listing(events: Sequence[Event], config: Config) -> Message:
    news, count = events[0].news, len(events)
    failures = {_failure(event) for event in events}
    failure = (next(iter(failures)) or "") if len(failures) == 1 else ""
    verb = {MessageKind.WORSE: "got worse", MessageKind.MISSED: "were unwell on earlier days"}
    title = f"{count} tables {verb.get(news, 'could not be checked' if failure else 'are unwell')}"
    lines = [event.incident.table if failure else _table_line(event, config) for event in events[:MAX_LINES]]
    gist = failure or wording.names([event.incident.table for event in events])
    link, owners = wording.link_to_all(config), wording.owners(events, config)
    return Message(title, failure, lines, count - len(lines), (), link, owners, gist=gist)


def _table_line(event: Event, config: Config) -> str:
    findings = event.findings or event.missed or event.incident.findings
    group = grouping.grouped(grouping.one_way(distinct(findings)))[0]
    when, sentence = wording.period_of(event, config).title(group[0].day), wording.sentence(group[0], config)
    return grouping.with_other_columns(f"{event.incident.table}, {when}: {sentence}", group)


def _closing(events: Sequence[Event], move: Move | None, config: Config) -> Message:
    """The tables that are left with something wrong come first, so that they are among those shown."""
    count, left_wrong = len(events), sum(map(closing.leaves_something_wrong, events))
    if all(event.incident.ending is Ending.CHECKED for event in events):
        title = f"{count} tables can be checked again"
    else:
        title = f"{count} incidents have ended" if left_wrong else f"{count} tables have no open incident now"
    if left_wrong:
        title += f", but {phrases.plural(left_wrong, 'table has', 'tables have')} something still wrong"
    lines = []
    for event in sorted(events, key=closing.leaves_something_wrong, reverse=True)[:MAX_LINES]:
        period = wording.period_of(event, config)
        days = closing.days_still_wrong(event, period)
        lines.append(closing.title(event, period) + (f". Still wrong: {listed(days)}" if days else ""))
    context, notes = (f"They {move}.", _notes(events, config)) if move else ("", [])
    link, tone = wording.link_to_all(config), wording.closing_tone(events)
    return Message(title, context, lines, count - len(lines), notes, link, tone=tone)
