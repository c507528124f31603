"""One digest for each channel, of its own tables. It stores nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from healthlib.notify import channels
from healthlib.notify.messages import Channel, Message
from healthlib.notify.routing import is_set_up
from healthlib.tasks.context import Monitor
from healthlib.tasks.digest.gathering import TableNews, gather
from healthlib.tasks.digest.wording import message_of


@dataclass(frozen=True)
class Digest:
    tables: list[TableNews]
    lapse: str | None  # what is wrong with the monitor itself
    messages: dict[Channel, Message]
    sent: list[Channel]
    problems: list[str]


def digest(monitor: Monitor, names: Sequence[str] | None, days: int, dry_run: bool = False) -> Digest:
    config = monitor.config
    tables, lapse = gather(monitor, names, days)
    news = {each.table: each for each in tables}
    messages = {
        channel: message_of([news[name] for name in own], lapse, days, monitor.now(), config.settings.dashboard_url)
        for channel, own in channels.served(config, news).items()
        if not channel.is_pager  # a digest must wake nobody
    }
    sent, problems = channels.send_each(messages.items() if is_set_up(config) and not dry_run else ())
    return Digest(tables, lapse, messages, sent, problems)
