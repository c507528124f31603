"""How each table stands now, from its stored summary."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property

from healthlib import phrases
from healthlib.checks.evaluation import Evaluation, evaluate
from healthlib.config import Config, Table
from healthlib.history import Records
from healthlib.incidents.faults import Fault, inherited
from healthlib.incidents.health import STRIP_DAYS, Health
from healthlib.incidents.state import FACTS, AlertState, state_of
from healthlib.incidents.transitions import advance
from healthlib.model.acks import Ack
from healthlib.model.days import DAY, DayRange, local_day
from healthlib.model.incidents import Incident, Mute
from healthlib.model.messages import Run
from healthlib.model.reasons import Reason
from healthlib.model.tables import TableState
from healthlib.model.verdicts import Status, Verdict
from healthlib.progress import Progress, counted
from healthlib.tasks.context import Monitor
from healthlib.tasks.judging import gather
from healthlib.tasks.summaries import Summary, strip_days, summarise


@dataclass(frozen=True)
class TableStatus:
    """A summary as it stands now. `health` and `reason` differ from the summary's once that is out of date."""

    table: Table
    health: Health
    reason: str
    summary: Summary | None
    mutes: tuple[Mute, ...]
    due: date  # the latest day that should have been judged by now
    since: date | None = None  # the first day of what is wrong
    cause: str | None = None  # the table upstream whose incident explains all of it
    inherited: tuple[Fault, ...] = ()  # those upstream that it is built from
    ack: Ack | None = None  # who has its incident, or the one that it has joined

    @property
    def lead(self) -> Verdict | None:
        """The finding or error that `reason` tells of."""
        return self.summary.lead if self.summary and self.health is not Health.STALE else None

    @property
    def notices(self) -> tuple[str, ...]:
        return self.summary.notices if self.summary else ()

    @cached_property
    def strip(self) -> dict[date, Status | Health | None]:
        """The last days, up to the one that is due, so that days which nobody judged show as a gap."""
        judged = self.summary.strip if self.summary else {}
        days = DayRange.ending(max([self.due, *judged]), STRIP_DAYS, self.table.step)
        return {day: self.on(day, judged.get(day)) for day in days}

    def on(self, day: date, judged: Status | None) -> Status | Health | None:
        """A day's state, given its own verdict."""
        state = self._own_state(day, judged)
        return (
            Health.WARNING if state in (Status.OK, Status.LEARNING, Status.SKIPPED) and self.built_from(day) else state
        )

    def built_from(self, day: date) -> Fault | None:
        """The harm upstream that a day is built from."""
        return next((fault for fault in self.inherited if fault.covers(day)), None)

    def stands_for_the_table(self, day: date) -> bool:
        """Whether a day shows what is wrong with the table now, whatever its own verdict."""
        return isinstance(self._own_state(day, Status.OK), Health)

    def _own_state(self, day: date, judged: Status | None) -> Status | Health | None:
        """The newest days stand for the table, and never look better than it."""
        if self.health not in (Health.ALERT, Health.ERROR, Health.STALE) or judged in (Status.ALERT, Status.ERROR):
            return judged
        known = self.summary and (self.summary.rows or self.summary.strip)
        newest = min(max(known), self.due) if known else self.due
        if judged is None:  # nobody has looked, or nobody could
            return self.health if self.health is Health.ERROR and newest <= day <= self.due else None
        return self.health if day >= newest and judged is not Status.PENDING else judged

    def lead_on(self, day: date) -> Verdict | None:
        """What is wrong now, if the day is one of those that stand for the table. Being stale is an error."""
        if day > self.due or not self.stands_for_the_table(day):
            return None
        reason = Reason.text(self.reason)
        return self.lead or Verdict(self.table.name, day, None, "source", "source", Status.ERROR, reason)


@dataclass(frozen=True)
class Group:
    """A table, and those that are unwell for the same cause: downstream of it, or failing with the same error."""

    lead: TableStatus
    others: tuple[TableStatus, ...] = ()


@dataclass(frozen=True)
class Overview:
    tables: list[TableStatus]  # by state, then by harm, then by how long
    last_run: Run | None

    @property
    def headline(self) -> str:
        count, everything = len(self.tables), phrases.plural(len(self.tables), "table")
        if unwell := sum(each.health.needs_attention for each in self.tables):
            return f"{unwell} of {everything} {'needs' if unwell == 1 else 'need'} attention"
        if unjudged := sum(each.health is not Health.OK for each in self.tables):
            return f"No findings, but {unjudged} of {everything} cannot be judged"
        return f"All {everything} are healthy" if count > 1 else "The table is healthy"

    @property
    def groups(self) -> list[Group]:
        """Every table once. A group stands where its worst table would."""
        unwell = {each.table.name: each for each in self.tables if each.health.needs_attention}

        def first_cause(status: TableStatus) -> TableStatus:
            root = status
            for _ in unwell:
                if root.cause not in unwell:
                    return root
                root = unwell[root.cause]
            return status  # stored causes run in a circle, as `upstream` was turned round

        members: dict[object, dict[str, TableStatus]] = {}
        for each in self.tables:
            root = first_cause(each)
            failure = root.lead.message if root.lead and root.health is Health.ERROR else None
            group = members.setdefault((root.table.source, failure) if failure else root.table.name, {})
            group |= {root.table.name: root, each.table.name: each}
        return [Group(lead, tuple(others)) for lead, *others in map(dict.values, members.values())]

    def filtered(self, state: str = "", tag: str = "", owner: str = "", words: str = "") -> "Overview":
        """The tables that fit all that is given. `words` are looked for in their names, people and findings."""

        def fits(each: TableStatus) -> bool:
            table = each.table
            wrong = (each.reason, *each.summary.findings) if each.summary and each.lead else ()
            people = *table.owner, each.ack.by if each.ack else None
            about = table.name, table.address, table.source, *table.tags, *people, *wrong
            text = " ".join(filter(None, about)).casefold()
            return (
                state in ("", each.health)
                and tag in ("", *table.tags)
                and owner in ("", *table.owner)
                and all(word in text for word in words.casefold().split())
            )

        return Overview(list(filter(fits, self.tables)), self.last_run)


def refresh(
    monitor: Monitor,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
    at_hand: Sequence[Summary] = (),
) -> list[Summary]:
    """Judge tables from the history, unless their summaries are `at_hand`, and store those. It opens no incident."""
    tables, found = monitor.config.select(names), {summary.table: summary for summary in at_hand}
    found |= {each.table: each for each in _summaries(monitor, [x for x in tables if x.name not in found], progress)}
    summaries = [found[table.name] for table in tables]
    monitor.history.write(summaries)
    above = _above(monitor.config, [summary.table for summary in summaries])
    return as_shown(monitor.config, summaries, monitor.history.read([Summary], above).of(Summary) if above else ())


def as_shown(config: Config, summaries: Sequence[Summary], stored: Sequence[Summary]) -> list[Summary]:
    """With a warning for each that is built from harm. That is never stored, as it ends with its cause."""
    faults, shown = {summary.table: summary.faults for summary in (*stored, *summaries)}, []
    for summary in summaries:
        fault = _warning(summary.health, inherited(config, config.tables[summary.table], faults))
        shown.append(replace(summary, health=Health.WARNING, reason=fault.message) if fault else summary)
    return shown


def _warning(health: Health, built_from: Sequence[Fault]) -> Fault | None:
    """What is built from harm is not green."""
    pending = (fault for fault in built_from if fault.is_pending)
    return next(pending, None) if health in (Health.OK, Health.LEARNING, Health.UNCHECKED) else None


def _above(config: Config, names: Sequence[str]) -> list[str]:
    """The other tables that these are built from."""
    return sorted({above for name in names for above in config.graph.above(name)}.difference(names))


def overview(monitor: Monitor, names: Sequence[str] | None = None) -> Overview:
    """It writes nothing. A table whose settings have changed since it was judged is judged again."""
    now, config, shown = monitor.now(), monitor.config, monitor.config.select(names)
    tables = [*shown, *(config.tables[name] for name in _above(config, [table.name for table in shown]))]
    wanted = [*(table.name for table in tables), Run.table] if names else None
    records = monitor.history.read([Summary, Mute, Incident, Ack, Run], wanted)
    stored = {table.name: records.one(Summary, table.name) for table in tables}
    changed = [table for table in tables if not (summary := stored[table.name]) or summary.settings != table.settings]
    states = monitor.history.read([TableState], [table.name for table in changed])
    measured = [table for table in changed if stored[table.name] or states.one(TableState, table.name)]
    stored |= {summary.table: summary for summary in _summaries(monitor, measured)}
    faults = {name: summary.faults for name, summary in stored.items() if summary}
    own = (_status(table, stored[table.name], records, now) for table in shown)
    statuses = [_with_upstream(status, inherited(config, status.table, faults)) for status in own]
    return Overview(sorted(statuses, key=_urgency), records.one(Run, Run.table))


def _status(table: Table, summary: Summary | None, records: Records, now: datetime) -> TableStatus:
    table = table.model_copy(update={"until": None}) if summary and summary.resumed else table
    mutes = tuple(mute for mute in records.of(Mute, table.name) if mute.until >= local_day(now, table.zone))
    due = table.last_due_day(now)
    health, reason = _as_of(summary, table, due, now)
    if not summary or not summary.lead or health is Health.STALE:
        return TableStatus(table, health, reason, summary, mutes, due)
    incidents = records.of(Incident, table.name) if health is not Health.WARNING else []
    incident = next((incident for incident in incidents if not incident.closed_at), None)
    cause = incident.cause if incident else None
    told = (other for other in records.of(Incident, cause or table.name) if incident and not other.closed_at)
    ack = next((other.held_by(records.of(Ack, other.table)) for other in told), None)
    return TableStatus(table, health, reason, summary, mutes, due, summary.since or summary.lead.day, cause, ack=ack)


def _with_upstream(status: TableStatus, built_from: Sequence[Fault]) -> TableStatus:
    if fault := _warning(status.health, built_from):
        status = replace(status, health=Health.WARNING, reason=fault.message, cause=fault.cause)
    return replace(status, inherited=tuple(fault for fault in built_from if fault.is_pending or fault.days))


def _urgency(status: TableStatus) -> tuple[int, float, date, str]:
    """Harm counts in powers of two, so that of two tables that are about as badly off, the older fault comes first."""
    harm = status.summary.harm if status.summary and status.lead else 0
    size = round(-math.log2(harm)) if harm else math.inf
    return list(Health).index(status.health), size, status.since or date.max, status.table.name.casefold()


def _summaries(monitor: Monitor, tables: Sequence[Table], progress: Progress | None = None) -> list[Summary]:
    found = counted(judged(monitor, tables, {}), len(tables), "Judging", progress)
    return [summarise(state, evaluation) for state, evaluation in found]


def judged(
    monitor: Monitor, tables: Sequence[Table], since: Mapping[str, date]
) -> Iterator[tuple[AlertState, Evaluation]]:
    """As an alert run would find them now. `since` has an earlier first day for some."""
    now, known = monitor.now(), monitor.history.read(FACTS, [table.name for table in tables])
    recent = {table.name: strip_days(known.bound(table), now) for table in tables}
    spans = {name: replace(days, first=min(days.first, since.get(name, date.max))) for name, days in recent.items()}
    for inputs in gather(monitor, spans):
        evaluation = evaluate(inputs)
        yield advance(state_of(known, inputs.table), evaluation, (), now).seen, evaluation


def _as_of(summary: Summary | None, table: Table, due: date, now: datetime) -> tuple[Health, str]:
    """Knowledge that is out of date is never shown as healthy."""
    if summary is None or summary.measured_at is None:
        return Health.STALE, "It has not been measured under the present settings. Run `healthlib profile`."
    age = now - summary.measured_at
    # The last run may have found that the newest day is not late yet.
    is_awaited = summary.judged_day + table.step == due and summary.measured_at >= table.due_at(due) and age < DAY
    late = (summary.judged_day < due and not is_awaited) or (
        not table.until and age > (table.max_age or 2 * DAY) and age > DAY / 12
    )
    if not late or summary.health is Health.STALE:
        return summary.health, summary.reason
    ago = f"Last checked {phrases.duration(age)} ago"
    if summary.health in (Health.ALERT, Health.ERROR):
        return summary.health, f"{summary.reason} ({ago}.)"
    return (
        Health.STALE,
        f"{ago}, for {table.step.title(summary.judged_day)}. Run `healthlib alert`, or check its schedule.",
    )
