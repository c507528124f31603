"""Which events share a message, and where it goes, by today's config."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from healthlib.config import Config
from healthlib.incidents.records import MessageKind
from healthlib.notify.messages import Channel, Message
from healthlib.notify.records import Waiting
from healthlib.notify.slack import Webhook
from healthlib.notify.web import url_in
from healthlib.notify.wording import digest_of, message_of, shared_failure

MAX_SEPARATE = 8  # with more news of one kind for one channel, a single message lists the tables
DEMO_WEBHOOK = "HEALTHLIB_DEMO_WEBHOOK_URL"  # the demo names it to stay out of real channels, not to be heard


@dataclass(frozen=True)
class Outgoing:
    """A message with its address, and the events that it tells of."""

    channel: Channel
    draft: Message
    about: Sequence[Waiting]

    @property
    def news(self) -> MessageKind:
        return self.about[0].event.news

    @property
    def tables(self) -> list[str]:
        return [each.table for each in self.about]


def channel_of(table: str, config: Config, last_used: str = "") -> Channel:
    """A table that has left the config keeps the channel that it `last_used`, while that works."""
    settings = config.settings.slack
    if table in config.tables:
        return Webhook(config.tables[table].webhook_env or settings.webhook_env, settings.timeout)
    return Webhook(last_used if last_used and url_in(last_used) else settings.webhook_env, settings.timeout)


def is_set_up(config: Config) -> bool:
    """Whether anyone expects messages. If so, a channel that cannot be used is a failure."""
    settings = config.settings.slack
    return bool(
        (settings.model_fields_set & {"webhook_env", "heartbeat_env"} and settings.webhook_env != DEMO_WEBHOOK)
        or any(table.webhook_env for table in config.tables.values())
        or settings.webhook_env in os.environ  # a scheduler passes a missing secret as an empty variable
        or url_in(settings.heartbeat_env)
    )


def compose(waiting: Sequence[Waiting], config: Config, last_used: Mapping[str, str]) -> Iterator[Outgoing]:
    """A message for each event, except that tables which share a failure share a message."""
    for together in _rounds(waiting):
        channels: dict[tuple[Channel, MessageKind], dict[object, list[Waiting]]] = {}
        for each in together:
            channel = channel_of(each.table, config, last_used.get(each.table, ""))
            groups = channels.setdefault((channel, each.event.news), {})
            groups.setdefault(shared_failure(each.event) or (each.table,), []).append(each)
        for (channel, _), groups in channels.items():
            merged = [[each for group in groups.values() for each in group]]
            for group in merged if len(groups) > MAX_SEPARATE else groups.values():
                events = [each.event for each in group]
                draft = message_of(events[0], config) if len(events) == 1 else digest_of(events, config)
                yield Outgoing(channel, draft, group)


def _rounds(waiting: Sequence[Waiting]) -> Iterator[list[Waiting]]:
    """The events of one run, with no table twice, so that sharing a message never changes a table's order."""
    for _, run in groupby(waiting, lambda each: each.created_at):
        seen: Counter[str] = Counter()
        rounds: dict[int, list[Waiting]] = {}
        for each in run:
            rounds.setdefault(seen[each.table], []).append(each)
            seen[each.table] += 1
        yield from rounds.values()
