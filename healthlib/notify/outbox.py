"""Keep events until a channel has taken them, and send them in order."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from uuid import uuid4

from healthlib.config import Config
from healthlib.errors import DeliveryError
from healthlib.history import History
from healthlib.model.acks import Ack
from healthlib.model.days import DayRange, local_day
from healthlib.model.incidents import Event, MessageKind, Mute
from healthlib.model.messages import Delivery, Waiting
from healthlib.model.records import Record
from healthlib.model.tables import Spend
from healthlib.model.verdicts import Verdict
from healthlib.notify import channels
from healthlib.notify.holding import obey
from healthlib.notify.messages import Channel
from healthlib.notify.paging import pages_of
from healthlib.notify.routing import Outgoing, address, compose
from healthlib.notify.web import RefusedError

KEPT = timedelta(days=366)  # delivered messages and billed bytes
# Someone who runs without a channel for months and then connects one should not get those months.
KEPT_WITHOUT_CHANNEL = timedelta(days=3)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """What to send, once the history has been changed."""

    messages: list[Outgoing]
    put: list[Record]
    delete: list[Record]


@dataclass
class Sending:
    sent: list[Outgoing] = field(default_factory=list)
    unsent: list[Waiting] = field(default_factory=list)  # each with its error


def queued(history: History, now: datetime, events: Sequence[Event]) -> list[Waiting]:
    """The records that have the next alert run send these events."""
    return _following(history.get(Waiting), now, events)


def _following(waiting: Sequence[Waiting], now: datetime, events: Sequence[Event]) -> list[Waiting]:
    """They follow those that wait, whatever the clock says."""
    start = max((int(each.key.partition("/")[0]) + 1 for each in waiting), default=0)
    return [Waiting(f"{number:08}/{uuid4().hex}", now, event) for number, event in enumerate(events, start)]


def plan(
    history: History,
    config: Config,
    now: datetime,
    events: Sequence[Event],
    wrong_now: Sequence[Verdict],
    open_incidents: Collection[str],
) -> Plan:
    """Add a run's events to those that wait. It writes nothing."""
    long_ago = min(now, datetime.now(UTC)) - KEPT  # a run for a time to come must not prune the present
    records = history.read([Waiting, Mute, Ack, Delivery, Spend], days=DayRange(date.min, long_ago.date()))
    stored = records.of(Waiting)
    waiting = sorted(stored, key=lambda each: each.key)
    waiting += _following(waiting, now, events)
    waiting = [each for each in waiting if not _nags(each.event, records.of(Ack, each.table))]

    incidents: dict[tuple[str, str], list[Waiting]] = {}
    for each in waiting:
        incidents.setdefault((each.table, each.event.incident.key), []).append(each)
    heard: dict[tuple[str, str], set[str]] = {}
    for delivery in history.read([Delivery], list({table for table, _ in incidents})).of(Delivery) if incidents else ():
        heard.setdefault((delivery.table, delivery.incident), set()).add(delivery.channel)
    in_force = [
        each for each in records.of(Mute) if each.until >= local_day(now, config.tables.get(each.table, config).zone)
    ]
    configured, muted = set(channels.known(config)), {each.table for each in in_force if not each.check}
    kept: list[Waiting] = []
    for (table, key), group in incidents.items():
        is_open = key in open_incidents and not any(each.event.incident.closed_at for each in group)
        mutes = [each for each in in_force if each.table == table]
        wrong = [each for each in wrong_now if is_open and each.table == table]
        copies = address(group, config, configured, heard.get((table, key), ()), muted)
        for channel in {each.channel for each in copies}:
            own = [each for each in copies if each.channel == channel]
            left_over = obey(own, mutes, wrong, is_open) if is_open or not _is_stale(own, now) else []
            for each in (each for each in own if each.key not in {one.key for one in left_over}):
                log.info("Dropped the message that %s %s, as it is no longer news.", table, each.event.news)
            kept += left_over
    kept.sort(key=lambda each: each.key)

    before, after = {each.key: each for each in stored}, {each.key for each in kept}
    return Plan(
        list(compose([each for each in kept if not each.held], config)),
        [each for each in kept if before.get(each.key) != each],
        [*(each for each in stored if each.key not in after), *records.of(Delivery), *records.of(Spend)],
    )


def send(messages: Sequence[Outgoing], history: History, now: datetime) -> Sending:
    """Each is marked as soon as its channel has taken it. The caller holds `history.exclusive()`."""
    result = Sending()
    # What follows a failure waits too: a closing must not overtake its opening.
    stuck: dict[tuple[Channel, str | None], str] = {}  # a whole channel, or one table on it
    for message in messages:
        history.store.confirm_lock()  # or the run that has it now would send this too
        channel, tables = message.channel, message.tables
        error = next(filter(None, (stuck.get((channel, table)) for table in (None, *tables))), None)
        draft = replace(message.draft, pages=pages_of(message, history)) if channel.is_pager else message.draft
        try:
            text = "" if error else channel.send(draft)
        except RefusedError as refusal:
            error = str(refusal)
        except DeliveryError as failure:
            error = stuck[channel, None] = str(failure)
        if error:
            log.info("Not sent to %s (%s, %s): %s", channel.name, message.news, ", ".join(tables), error)
            stuck |= {(channel, table): error for table in tables}
            result.unsent += [replace(each, error=error, printed=False) for each in message.about]
            continue
        log.info("Sent to %s (%s, %s).", channel.name, message.news, ", ".join(tables))
        history.write([_delivery(each, text, draft.pages, now) for each in message.about], delete=message.about)
        result.sent.append(message)
    return result


def _nags(event: Event, acks: Sequence[Ack]) -> bool:
    """A reminder may have waited for its channel while someone took the incident."""
    return event.news is MessageKind.REMINDER and bool(event.incident.held_by(acks))


def _is_stale(group: Sequence[Waiting], now: datetime) -> bool:
    """Whether the events of a closed incident only ever went to the terminal, and began to long ago."""
    return all(each.printed for each in group) and now - group[0].created_at > KEPT_WITHOUT_CHANNEL


def _delivery(waiting: Waiting, text: str, pages: Sequence[str], now: datetime) -> Delivery:
    event = waiting.event
    about = waiting.table, waiting.key, now.date(), now, event.news, event.incident.key
    return Delivery(*about, text, waiting.channel, tuple(pages))
