"""Which tables share a message, and what it says of them. No I/O and no clock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from healthlib import phrases
from healthlib.checks.ranking import distinct
from healthlib.config import Config, Table
from healthlib.incidents.accepting import fixed_rules
from healthlib.model.catalogue import metric_of
from healthlib.model.days import DayRange, listed
from healthlib.model.findings import Ending
from healthlib.model.incidents import NO_SEGMENT, Event, MessageKind
from healthlib.model.verdicts import Status, Verdict
from healthlib.notify import closing, grouping, wording
from healthlib.notify.messages import MAX_LINES, Message

MAX_MOVED = 40  # tables in one message, whose command names each
MAX_NOTES = 12  # on single tables
ALIKE = 3.0  # two changes may have one cause if neither their factors nor those factors' logarithms are further apart
SAME = 1.5  # a total whose factor is this close to that of the rows needs no line of its own

_NEWS = {
    MessageKind.REMINDER: ("Still open: ", ""),
    MessageKind.WORSE: ("Got worse: ", ""),
    MessageKind.CHANGED: ("", "What was wrong before is over. "),
    MessageKind.MISSED: ("", "This came to light only now. "),
}


@dataclass(frozen=True)
class Move:
    """A table's volume went one way from one day on, as in a sale, on a holiday, or when a load did not run."""

    verb: str
    days: DayRange
    lead: Verdict = field(compare=False)
    others: tuple[Verdict, ...] = field(compare=False)  # what came with it and needs a line, as a change of its mix

    def __str__(self) -> str:
        return f"{self.verb} {wording.span(self.days.first, self.days.last, self.days.period)}"


def shared(events: Sequence[Event], config: Config) -> tuple[list[list[int]], list[list[int]]]:
    """The places of the events that moved together, and of the rest. They are of one kind, and for one channel."""
    moves = [move_of(event, config) for event in events]
    by_table = {event.incident.table: move for event, move in zip(events, moves, strict=True)}
    groups: list[dict[int, Move]] = []
    for place, (event, move) in enumerate(zip(events, moves, strict=True)):
        # A table that the one above it does not explain has a fault of its own.
        if not move or any(by_table.get(above) == move for above in config.graph.above(event.incident.table)):
            continue
        alike = (group for group in groups if events[min(group)].incident.ending == event.incident.ending)
        if group := next((group for group in alike if _has_room(list(group.values()), move)), None):
            group[place] = move
        else:
            groups.append({place: move})
    moved = [list(group) for group in groups if len(group) > 1]
    rest: dict[str | int, list[int]] = {}
    for place in sorted(set(range(len(events))).difference(*moved)):
        rest.setdefault(_failure(events[place]) or place, []).append(place)
    return moved, list(rest.values())


def move_of(event: Event, config: Config) -> Move | None:
    """None if anything else is wrong that the same event cannot have brought."""
    incident, findings = event.incident, _findings(event)
    if not (table := config.tables.get(incident.table)):
        return None
    if not incident.closed_at and not {x.series_key for x in incident.findings} <= {x.series_key for x in findings}:
        return None  # its command would accept what is muted, or told elsewhere
    volumes = (x for x in findings if x.kind.is_automatic and not x.segment and _is_total(x, table))
    if not (lead := min(volumes, key=lambda finding: finding.metric not in ("row_count", "sum"), default=None)):
        return None
    along = [finding for finding in findings if _is_total(finding, table) and _are_alike(finding, lead)]
    first = min(finding.since or finding.day for finding in along)
    for finding in (finding for finding in findings if finding not in along):
        is_harmless = finding.status is Status.ALERT and finding.kind.has_learnt_range and not finding.harm
        if not is_harmless or metric_of(finding.metric).is_custom or (finding.since or finding.day) < first:
            return None
    last = incident.last_day if incident.closed_at else max(finding.day for finding in findings)
    others = tuple(finding for finding in findings if finding not in along or _apart(finding, lead) > SAME)
    return Move(_verb(lead), DayRange(first, max(first, last), table.step), lead, others)


def moved_message(events: Sequence[Event], config: Config) -> Message:
    """Of a group that `shared` gave."""
    moves = list(filter(None, (move_of(event, config) for event in events)))
    if events[0].news is MessageKind.RECOVERED:
        return _closing(events, moves[0], config)
    tables, move = [event.incident.table for event in events], moves[0]
    lines, sizes = [_line(findings, config) for findings in _other_changes(moves)], []
    if len(moves) + len(lines) <= MAX_LINES:
        lines = [*(_line([x.lead], config) for x in moves), *lines]
    else:
        sizes = [", ".join(map(_size, moves)) + "."]
    fixed = [x.incident.table for x in events if fixed_rules(config.tables[x.incident.table], _findings(x))]
    notes = [*sizes, *_notes(events, config), *wording.advice(tables, move.lead, move.days, config, fixed)]
    start, context = _NEWS.get(events[0].news, ("", ""))
    context += "They moved together, though none is built from another, so the cause is likely one."
    link, owners = wording.link_to_all(config), wording.owners(events, config)
    return Message(
        f"{start}{len(tables)} tables {move}", context, lines, 0, notes, link, owners, gist=wording.names(tables)
    )


def message_of(events: Sequence[Event], config: Config) -> Message:
    if len(events) == 1:
        return wording.message_of(events[0], config)
    return _closing(events, None, config) if events[0].news is MessageKind.RECOVERED else _listing(events, config)


def _has_room(group: Sequence[Move], move: Move) -> bool:
    """Its command accepts all that is wrong with its tables, so the message must show all of it."""
    lines = len(_other_changes([*group, move]))
    return group[0] == move and _are_alike(move.lead, group[0].lead) and len(group) < MAX_MOVED and lines <= MAX_LINES


def _other_changes(moves: Sequence[Move]) -> list[list[Verdict]]:
    """Those of each line. Like changes of several tables share one."""
    lines: list[list[Verdict]] = []
    for finding in (finding for move in moves for finding in wording.leading(distinct(move.others))):
        if line := next((line for line in lines if _is_the_same(finding, line[0])), None):
            line.append(finding)
        else:
            lines.append([finding])
    return lines


def _is_the_same(one: Verdict, other: Verdict) -> bool:
    return (one.series_key, _verb(one)) == (other.series_key, _verb(other)) and _apart(one, other) <= SAME


def _line(findings: Sequence[Verdict], config: Config) -> str:
    first, rest = findings[0], [finding.table for finding in findings[1:]]
    line = f"{first.table}: {wording.sentence(first, config)}"
    return f"{phrases.shorten(line, 160)} The same goes for {phrases.first_few(rest, 5)}." if rest else line


def _findings(event: Event) -> tuple[Verdict, ...]:
    if event.news is MessageKind.RECOVERED:
        return (*event.incident.first_findings, *event.incident.findings, *event.missed)
    return (*event.findings, *event.missed)


def _is_total(finding: Verdict, table: Table) -> bool:
    """Its rows or a figure that adds them up, on its own day."""
    if finding.is_late:
        return True
    if finding.status is not Status.ALERT or finding.value is None:
        return False
    if finding.kind.is_of_the_past or finding.is_of_a_changed_day:
        return False
    if custom := table.custom_metric(finding.metric):
        from healthlib.config.expressions import aggregation  # slow to import

        return aggregation(custom.sql, table.written_for or table.dialect).aggregate.is_total
    return finding.metric in ("row_count", "sum")


def _verb(finding: Verdict) -> str:
    if finding.is_late:
        return "had no load"
    edge = next((edge for edge in (finding.expected, finding.high, finding.low) if edge is not None), 0)
    return "rose" if (finding.value or 0) > edge else "fell"


def _factor(finding: Verdict) -> float | None:
    """Against usual. A fixed limit has none, nor has a figure that is gone or has changed its sign."""
    factor = finding.value / finding.expected if finding.value and finding.expected else 0
    return factor if factor > 0 else None


def _are_alike(finding: Verdict, lead: Verdict) -> bool:
    """The same way, and about as far: revenue in cents, or one country gone, is no part of a sale or a holiday."""
    if _verb(finding) != _verb(lead):
        return False
    if lead.is_late or (finding.table, finding.metric, finding.segment) == (lead.table, lead.metric, lead.segment):
        return True
    one, other = _factor(finding), _factor(lead)
    if not (one and other):
        return not (finding.value or lead.value)
    small, large = sorted(abs(math.log(factor)) for factor in (one, other))
    return large <= ALIKE * small and _apart(finding, lead) <= ALIKE


def _apart(finding: Verdict, lead: Verdict) -> float:
    one, other = _factor(finding), _factor(lead)
    return max(one / other, other / one) if one and other else 1


def _size(move: Move) -> str:
    factor = _factor(move.lead)
    return f"{move.lead.table} {phrases.rough(factor, 2)} times usual" if factor else move.lead.table


def _failure(event: Event) -> str | None:
    lead = (*event.findings, *event.incident.findings)[0]
    return lead.message if lead.status is Status.ERROR and not event.missed else None


def _notes(events: Sequence[Event], config: Config) -> list[str]:
    """A cause that lies in no segment is what the title says already."""
    telling = (replace(event, why=None) if event.why == NO_SEGMENT else event for event in events)
    notes = [f"{event.incident.table}: {note}" for event in telling for note in wording.notes_of(event, config)]
    rest = [f"and {phrases.plural(len(notes) - MAX_NOTES, 'more note')}"] if len(notes) > MAX_NOTES else []
    return [*(phrases.shorten(note, 400) for note in notes[:MAX_NOTES]), *rest]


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
