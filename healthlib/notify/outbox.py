"""Send the stored messages, in order, and mark each only once Slack has accepted it."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from healthlib.config.settings import SlackSettings
from healthlib.errors import DeliveryError
from healthlib.history import History
from healthlib.notify import slack
from healthlib.notify.records import Delivery, Message

PACE = 1.0  # seconds between messages to one webhook, which is Slack's limit
# Someone who runs without Slack for months and then connects it should not get those months.
KEPT_WITHOUT_WEBHOOK = timedelta(days=3)


@dataclass
class Sending:
    sent: list[Message] = field(default_factory=list)
    failed: list[Message] = field(default_factory=list)
    unaddressed: list[Message] = field(default_factory=list)  # the default webhook is not set


def send_all(history: History, settings: SlackSettings, open_incidents: Collection[str], now: datetime) -> Sending:
    """The caller holds `history.exclusive()`."""
    result = Sending()
    down: dict[str, str] = {}
    last_sent: dict[str, float] = {}
    expired: list[Message] = []
    for message in history.get(Message):
        variable = message.webhook_env
        over = not any(key in open_incidents for key in message.incidents.values())
        if message.printed and over and now - message.created_at > KEPT_WITHOUT_WEBHOOK:
            expired.append(message)
            continue
        if variable == settings.webhook_env and not slack.url_in(variable):
            result.unaddressed.append(replace(message, printed=not message.attempts))
            continue
        try:
            if variable in down:  # a recovery must not overtake the message that it answers
                raise DeliveryError(down[variable])
            time.sleep(max(0.0, last_sent.get(variable, -PACE) + PACE - time.monotonic()))
            _post(message, settings)
        except DeliveryError as error:
            if not isinstance(error, slack.RefusedError):
                down[variable] = str(error)
            result.failed.append(replace(message, attempts=message.attempts + 1, error=str(error), printed=False))
            continue
        last_sent[variable] = time.monotonic()
        delivery = Delivery(message.key, now.date(), now, message.news, message.incidents, message.preview)
        history.write(put=[delivery], delete=[message])
        result.sent.append(message)
    history.write(put=[*result.failed, *result.unaddressed], delete=expired)
    return result


def _post(message: Message, settings: SlackSettings) -> None:
    try:
        slack.post(message.webhook_env, message.payload, settings.timeout)
    except slack.RefusedError:  # the headline alone is better than nothing
        bare = {key: value for key, value in message.payload.items() if key != "blocks"}
        slack.post(message.webhook_env, bare, settings.timeout)
