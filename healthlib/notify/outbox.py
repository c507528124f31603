"""Keep events until a channel has taken them, and send them in order."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from uuid import uuid4

from healthlib.config import Config
from healthlib.errors import DeliveryError
from healthlib.history import History
from healthlib.incidents.records import AlertState, Incident, Mute
from healthlib.incidents.transitions import Event
from healthlib.model.days import DayRange, local_day
from healthlib.model.records import Record
from healthlib.model.tables import Spend
from healthlib.model.verdicts import Verdict
from healthlib.notify import format1
from healthlib.notify.holding import obey
from healthlib.notify.messages import Channel
from healthlib.notify.records import Delivery, Waiting
from healthlib.notify.routing import Outgoing, compose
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
    records = history.read(
        [Waiting, Mute, format1.WordedMessage, Delivery, Spend], days=DayRange(date.min, long_ago.date())
    )
    stored, worded = records.of(Waiting), records.of(format1.WordedMessage)
    known = format1.incidents_in(history.read([AlertState, Incident])) if worded else []
    converted, left = format1.convert(worded, known)
    waiting = sorted([*converted, *stored], key=lambda each: each.key)
    waiting += _following(waiting, now, events)

    incidents: dict[tuple[str, str], list[Waiting]] = {}
    for each in waiting:
        incidents.setdefault((each.table, each.event.incident.key), []).append(each)
    kept: list[Waiting] = []
    for (table, key), group in incidents.items():
        is_open = key in open_incidents and not any(each.event.incident.closed_at for each in group)
        if not is_open and _is_stale(group, now):
            continue
        today = local_day(now, config.tables.get(table, config).zone)
        mutes = [mute for mute in records.of(Mute, table) if mute.until >= today]
        kept += obey(group, mutes, [each for each in wrong_now if is_open and each.table == table], is_open)
    kept.sort(key=lambda each: each.key)

    ready = [each for each in kept if not each.held]
    gone = list({each.table for each in ready} - config.tables.keys())
    deliveries = sorted(history.read([Delivery], gone).of(Delivery), key=lambda each: each.sent_at) if gone else []
    before, after = {each.key: each for each in stored}, {each.key for each in kept}
    for each in (each for each in waiting if each.key not in after):
        log.info("Dropped the message that %s %s, as it is no longer news.", each.table, each.event.news)
    return Plan(
        list(compose(ready, config, {each.table: each.channel for each in deliveries})),
        [*(each for each in kept if before.get(each.key) != each), *(one for one in left if one.created_at > long_ago)],
        [*(each for each in stored if each.key not in after), *worded, *records.of(Delivery), *records.of(Spend)],
    )


def send(messages: Sequence[Outgoing], history: History, now: datetime) -> Sending:
    """Each is marked as soon as its channel has taken it. The caller holds `history.exclusive()`."""
    result = Sending()
    # What follows a failure waits too: a closing must not overtake its opening.
    stuck: dict[Channel | str, str] = {}
    for message in messages:
        channel, tables = message.channel, message.tables
        error = stuck.get(channel) or next((stuck[table] for table in tables if table in stuck), None)
        try:
            text = "" if error else channel.send(message.draft)
        except RefusedError as refusal:
            error = str(refusal)
        except DeliveryError as failure:
            error = stuck[channel] = str(failure)
        if error:
            log.info("Not sent to %s (%s, %s): %s", channel.name, message.news, ", ".join(tables), error)
            stuck |= dict.fromkeys(tables, error)
            result.unsent += [replace(each, error=error, printed=False) for each in message.about]
            continue
        log.info("Sent to %s (%s, %s).", channel.name, message.news, ", ".join(tables))
        history.write([_delivery(each, text, channel, now) for each in message.about], delete=message.about)
        result.sent.append(message)
    return result


def _is_stale(group: Sequence[Waiting], now: datetime) -> bool:
    """Whether the events of a closed incident only ever went to the terminal, and began to long ago."""
    return all(each.printed for each in group) and now - group[0].created_at > KEPT_WITHOUT_CHANNEL


def _delivery(waiting: Waiting, text: str, channel: Channel, now: datetime) -> Delivery:
    table, event = waiting.table, waiting.event
    return Delivery(waiting.key, now.date(), now, event.news, {table: event.incident.key}, text, table, channel.name)
