"""Which events share a message, and where it goes, by today's config."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from healthlib.config import Config
from healthlib.model.incidents import MessageKind
from healthlib.model.messages import Waiting
from healthlib.notify import channels, together
from healthlib.notify.messages import Channel, Message
from healthlib.notify.web import url_in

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


def address(
    waiting: Sequence[Waiting], config: Config, known: set[str], heard: Collection[str], muted: Collection[str]
) -> list[Waiting]:
    """One incident's events, with a copy for each of today's channels that has not had it.

    Of the `known` channels, those that have `heard` of the incident hear of its end too.
    A table that is `muted` does not bring its channels to another table's incident.
    """

    def with_recipients(keys: Collection[str]) -> set[str]:
        """An email may have been stored as one channel."""
        return {*keys, *(key for key in known if channels.shared_key(key) in keys)}

    listening, copies = with_recipients(heard), []
    for _, found in groupby(waiting, lambda each: each.key.partition("/")[0]):
        same = list(found)
        first, event = same[0], same[0].event
        affected = [name for name in event.affected if name not in muted]
        tables = [name for name in (first.table, *affected) if name in config.tables]
        wanted = {channel.key for channel in channels.served(config, tables)}
        if first.table not in config.tables:  # it keeps its channels, while they work
            used = with_recipients({*heard, *(each.channel for each in waiting)})
            wanted |= {name for name in used if name in known or url_in(name)}
            wanted = wanted or {channels.slack(config).key} & known
        if event.news is MessageKind.RECOVERED:
            wanted |= listening & known
        listening |= wanted
        done = with_recipients(set(first.audience) - {each.channel for each in same})
        audience = tuple(sorted(done | wanted))
        for name in sorted(wanted - done):
            own = [each for each in same if each.channel == name] or [
                replace(each, key=f"{each.key}/{name}", channel=name, error=None)
                for each in same
                if each.channel == first.channel
            ]
            copies += [replace(each, audience=audience) for each in own]
    return copies


def is_set_up(config: Config) -> bool:
    """Whether anyone expects messages. If so, a channel that cannot be used is a failure."""
    settings = config.settings.slack
    return bool(
        (settings.model_fields_set & {"webhook_env", "heartbeat_env"} and settings.webhook_env != DEMO_WEBHOOK)
        or any(table.webhook_env or table.notify for table in config.tables.values())
        or settings.webhook_env in os.environ  # a scheduler passes a missing secret as an empty variable
        or url_in(settings.heartbeat_env)
    )


def compose(waiting: Sequence[Waiting], config: Config) -> Iterator[Outgoing]:
    """A message for each event, except that tables which share a failure or a move share a message."""
    known = channels.known(config)
    for same_round in _rounds(waiting):
        alike: dict[tuple[Channel, MessageKind], list[Waiting]] = {}
        for each in same_round:
            channel = known.get(each.channel) or channels.slack(config, each.channel)
            alike.setdefault((channel, each.event.news), []).append(each)
        for (channel, _), own in alike.items():
            moved, rest = together.shared([each.event for each in own], config)
            moved, rest = moved[:MAX_SEPARATE], [*rest, *moved[MAX_SEPARATE:]]
            if len(rest) > MAX_SEPARATE:
                rest = [sorted(place for places in rest for place in places)]
            for places in sorted([*moved, *rest]):
                group, word = (
                    [own[x] for x in places],
                    together.moved_message if places in moved else together.message_of,
                )
                yield Outgoing(channel, word([each.event for each in group], config), group)


def _rounds(waiting: Sequence[Waiting]) -> Iterator[list[Waiting]]:
    """The events of one run, with no table twice for a channel, so that sharing a message keeps a table's order."""
    for _, run in groupby(waiting, lambda each: each.created_at):
        seen: Counter[tuple[str, str]] = Counter()
        rounds: dict[int, list[Waiting]] = {}
        for each in run:
            rounds.setdefault(seen[each.channel, each.table], []).append(each)
            seen[each.channel, each.table] += 1
        yield from rounds.values()
