"""One cause, one message: what an upstream incident explains is told with it. No I/O and no clock.

Each table keeps an incident of its own, which notes what it has joined. Tables are taken upstream first.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from healthlib.config import Config, Table
from healthlib.incidents.causes import Link, explained
from healthlib.incidents.news import is_unheard
from healthlib.incidents.state import AlertState
from healthlib.incidents.transitions import Step
from healthlib.model.findings import topic
from healthlib.model.incidents import Event, Incident, MessageKind
from healthlib.model.verdicts import Verdict


class Lineage:
    """The steps of one run. A table that the run leaves out stands as it was stored."""

    def __init__(self, config: Config, stored: Mapping[str, AlertState]) -> None:
        self.config, self.tables = config, config.tables
        self.steps = {name: Step.unchanged(state) for name, state in stored.items() if name in self.tables}
        self._healthy: set[str] = set()

    def released(self, state: AlertState) -> AlertState:
        """What has outlived its cause is the table's own fault, of which nobody has heard."""
        if not (incident := state.incident) or not incident.explained:
            return state
        kept = {about: cause for about, cause in incident.explained.items() if self._has_joined(state.table, cause)}
        told = {about: x for about, x in incident.told.items() if about in kept or about not in incident.explained}
        incident = replace(incident, explained=kept, told=told)
        if incident.cause and incident.cause not in kept.values():
            incident = replace(incident, cause=next(iter(kept.values()), None))
            incident = incident if kept else replace(incident, told={}, told_at=None)
        return state.with_incident(incident)

    def add(self, step: Step, is_healthy: bool) -> None:
        name, event = step.state.table, step.event
        self.steps[name] = step
        if is_healthy:
            self._healthy.add(name)
        incident = step.incident
        if incident and (incident.bad_days or not incident.closed_at):
            self._note_still_wrong(incident)
        if not event or not incident:
            return
        if event.news in (MessageKind.RECOVERED, MessageKind.REMINDER):
            is_covered = incident.cause and not event.missed and not (incident.closed_at and incident.bad_days)
            event = None if is_covered else replace(event, affected=incident.affected)
            self.steps[name] = replace(step, event=event)
        else:
            self._join(step, incident, event)

    def concluded(self) -> dict[str, Step]:
        """The steps, once all tables are added. News of an open incident names only the tables that it still holds."""
        steps = dict(self.steps)
        for name, step in self.steps.items():
            if (event := step.event) and _open(step):
                new = {effect.table for effect in event.effects}
                held = (
                    x
                    for x in event.affected
                    if x in new or (x in steps and still_holds(self.config, step.state, steps[x].state))
                )
                steps[name] = replace(step, event=replace(event, affected=tuple(held)))
        return steps

    def _join(self, step: Step, incident: Incident, event: Event) -> None:
        name = incident.table
        news = [*(each for each in event.findings if _is_news(event, each)), *event.missed]
        causes = self._causes(name, event, news)
        own = [each for each in news if each not in causes]
        for cause in dict.fromkeys(causes.values()):
            self._reach(cause, name, next(each for each in causes if causes[each] == cause))
        joined = incident.explained | {topic(each): cause for each, cause in causes.items()}
        joined = {about: cause for about, cause in joined.items() if about not in map(topic, own)}
        was_told = event.incident.told_at and not incident.cause and not incident.closed_at
        first = None if own or was_told else incident.cause or next(iter(causes.values()), None)
        rest = _rest(event, incident, own, joined) if own or not (causes or first) else None
        self.steps[name] = replace(step.with_incident(replace(incident, explained=joined, cause=first)), event=rest)

    def _causes(self, name: str, event: Event, news: Sequence[Verdict]) -> dict[Verdict, str]:
        """The first broken table, for each of the news that has one."""
        table, causes = self.tables[name], dict[Verdict, str]()
        # A finding that was known and has grown is a change of its latest day.
        known = event.incident.told
        dated = [replace(each, since=each.day) if topic(each) in known else each for each in event.findings]
        # Where the SQL does not tell, no fault has come through a table that is healthy.
        in_a_row = self.config.graph.above(name, stop_at=self._healthy)
        for above in self.config.graph.above(name):
            if above not in self.steps or not (incident := self.steps[above].incident):
                continue
            link = Link(self.config, self.tables[above], table, is_direct=above in in_a_row)
            heard = self._heard(above)
            for cause in dict.fromkeys(incident.explained.get(topic(each), above) for each in heard):
                if not self._will_hear(table, cause):
                    continue
                faults = [each for each in heard if incident.explained.get(topic(each), above) == cause]
                found = explained([*dated, *event.missed], faults, link)
                causes = {each: cause for each in news if each in found} | causes
        return causes

    def _heard(self, name: str) -> list[Verdict]:
        """A table's findings that people have been told of, or are about to be. A muted one explains nothing."""
        step = self.steps[name]
        incident = _open(step)
        found = [each for each in incident.findings if topic(each) in incident.told] if incident else []
        cause = self.steps.get(incident.cause or name) if incident else None
        if cause and cause.event and cause.event.news is not MessageKind.REMINDER:
            found += [replace(each, since=each.day) for each in found]
        return [
            *found,
            *(each for each in step.findings if step.incident and not incident and not each.warn_only),
            *_missed(step),
        ]

    def _will_hear(self, table: Table, cause: str) -> bool:
        """Whether a table's people have had the message about the cause, or it is still to be sent."""
        step = self.steps.get(cause)
        if step and step.event and (step.event.findings or step.event.missed):
            return True
        incident = _open(step) if step else None
        told = [self.tables[each] for each in (cause, *incident.affected) if each in self.tables] if incident else []
        return _audience(table) in map(_audience, told)

    def _reach(self, cause: str, name: str, effect: Verdict) -> None:
        step = self.steps[cause]
        if incident := step.incident:
            affected = tuple(dict.fromkeys([*incident.affected, name]))
            event = step.event and replace(step.event, affected=affected, effects=(*step.event.effects, effect))
            self.steps[cause] = replace(step.with_incident(replace(incident, affected=affected)), event=event)

    def _note_still_wrong(self, incident: Incident) -> None:
        """In the closing message of each incident that had reached this table."""
        for name, step in self.steps.items():
            if (event := step.event) and event.news is MessageKind.RECOVERED and incident.table in event.affected:
                self.steps[name] = replace(step, event=replace(event, effects=(*event.effects, incident.findings[0])))

    def _has_joined(self, name: str, cause: str) -> bool:
        incident = _open(self.steps[cause]) if cause in self.steps else None
        return bool(incident and name in incident.affected)


def still_holds(config: Config, above: AlertState, below: AlertState) -> bool:
    """Whether a table that an open incident had reached is still unwell by it, and not by a part that is accepted."""
    incident, findings = above.incident, [finding for finding in below.wrong_now if not below.is_accepted(finding)]
    if not (incident and findings):
        return False
    if not any(above.is_accepted(finding) for finding in above.findings if finding.incident == incident.key):
        return True
    link = Link(config, config.tables[above.table], config.tables[below.table], is_direct=True)
    return bool(explained(findings, incident.findings, link))


def _rest(event: Event, incident: Incident, own: Sequence[Verdict], joined: Collection[str]) -> Event | None:
    """What is left to tell of a table, where the topics that have `joined` another's incident are told there."""
    findings = tuple(finding for finding in event.findings if topic(finding) not in joined)
    if not (findings or own):
        return None
    news = MessageKind.OPENED if incident.cause else event.news
    missed = tuple(finding for finding in event.missed if finding in own)
    return replace(
        event,
        news=news if findings else MessageKind.MISSED,
        findings=findings,
        missed=missed,
        affected=incident.affected,
    )


def _is_news(event: Event, finding: Verdict) -> bool:
    return event.news is not MessageKind.WORSE or is_unheard(event.incident, finding)


def _missed(step: Step) -> tuple[Verdict, ...]:
    return step.event.missed if step.event else ()


def _open(step: Step) -> Incident | None:
    return step.incident if step.incident and not step.incident.closed_at else None


def _audience(table: Table) -> tuple[object, ...]:
    return table.webhook_env, set(table.notify), set(table.owner)
