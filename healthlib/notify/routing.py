"""Which events share a message, and where it goes."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from uuid import uuid4

from healthlib.config import Config
from healthlib.incidents.records import News
from healthlib.incidents.transitions import Event
from healthlib.notify.records import Message
from healthlib.notify.wording import digest_of, draft_of, shared_failure

MAX_SEPARATE = 8  # with more news of one kind for one channel, a single message lists the tables


def compose(events: Sequence[Event], config: Config, now: datetime, after: str | None = None) -> list[Message]:
    """A message for each event, except that tables which share a failure share a message.

    `after` is the key of the last message that is still waiting, which these must follow whatever the clock says.
    """
    start = int(after.partition("/")[0]) + 1 if after else 0
    messages: list[Message] = []
    for webhook_env, group in _grouped(events, config):
        draft = draft_of(group[0], config) if len(group) == 1 else digest_of(group, config)
        incidents = {event.incident.table: event.incident.key for event in group}
        key = f"{start + len(messages):08}/{uuid4().hex}"
        messages.append(Message(key, now, group[0].news, webhook_env, incidents, draft.payload, draft.preview))
    return messages


def webhook_of(table: str, config: Config) -> str:
    own = config.tables[table].webhook_env if table in config.tables else None
    return own or config.settings.slack.webhook_env


def _grouped(events: Sequence[Event], config: Config) -> Iterator[tuple[str, list[Event]]]:
    channels: dict[tuple[str, News], dict[object, list[Event]]] = {}
    for event in events:
        groups = channels.setdefault((webhook_of(event.incident.table, config), event.news), {})
        groups.setdefault(shared_failure(event) or (event.incident.table,), []).append(event)
    for (webhook_env, _), groups in channels.items():
        if len(groups) > MAX_SEPARATE:
            yield webhook_env, [event for group in groups.values() for event in group]
        else:
            yield from ((webhook_env, group) for group in groups.values())
