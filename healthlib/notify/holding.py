"""What today's mutes leave of the events that wait. No I/O and no clock.

An incident counts as told once its event is stored, so nothing will raise that event again. What is muted is therefore
held for as long as its incident is open, and told when the mute has ended, if it is still wrong.
"""

from collections.abc import Sequence
from dataclasses import replace
from uuid import uuid4

from healthlib.model.incidents import Event, MessageKind, Mute
from healthlib.model.messages import Waiting
from healthlib.model.verdicts import Verdict


def obey(
    waiting: Sequence[Waiting], mutes: Sequence[Mute], wrong_now: Sequence[Verdict], is_open: bool
) -> list[Waiting]:
    """The events of one incident, each either held or ready to send. `wrong_now` has its table's unmuted findings."""

    def unmuted(findings: Sequence[Verdict]) -> tuple[Verdict, ...]:
        return tuple(each for each in findings if not any(mute.covers(each) for mute in mutes))

    unheard = any(each.event.news is MessageKind.OPENED for each in waiting)
    ready: list[Waiting] = []
    held: list[Waiting] = []
    for position, each in enumerate(waiting):
        event, missed = each.event, unmuted(each.event.missed)
        if event.news is MessageKind.REMINDER and position and not waiting[position - 1].held:
            continue
        if each.held:
            later = {found.series_key for other in waiting[position + 1 :] for found in other.event.findings}
            own = {found.series_key for found in event.findings}
            notifying = tuple(
                one for one in wrong_now if one.series_key not in later and (unheard or one.series_key in own)
            )
            settled = later | {found.series_key for found in notifying}
            quiet = tuple(found for found in event.findings if found.series_key not in settled)
            last_day = max([event.incident.last_day, *(found.day for found in notifying)])
            event = replace(event, incident=replace(event.incident, last_day=last_day))
        else:
            notifying = unmuted(event.findings)
            quiet = tuple(found for found in event.findings if found not in notifying)
        further = MessageKind.WORSE if event.news is MessageKind.OPENED else event.news
        told: Event | None = None
        if notifying:
            why = event.why if notifying[:1] == event.findings[:1] else None
            told = replace(
                event, news=MessageKind.OPENED if unheard else further, findings=notifying, missed=missed, why=why
            )
            unheard = False
        elif not unheard and (event.news is MessageKind.RECOVERED or not (event.findings or event.missed)):
            told = replace(event, missed=missed)  # those who heard of an incident hear of its end, muted or not
        elif missed:
            told = replace(event, news=MessageKind.MISSED, findings=(), missed=missed, why=None)
        if told:
            ready.append(replace(each, event=told, held=False))
        if quiet and is_open and event.news is not MessageKind.REMINDER:
            key = f"{each.key.partition('/')[0]}/{uuid4().hex}" if told else each.key
            rest = replace(event, news=further, findings=quiet, missed=(), why=None)
            held.append(replace(each, key=key, event=rest, held=True, printed=False, error=None))
    if unheard and held:
        held[0] = replace(held[0], event=replace(held[0].event, news=MessageKind.OPENED))
    return [*ready, *held]
