"""The channels that a config names, and the tables that each serves."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from healthlib.config import Config
from healthlib.config.reading import read_text
from healthlib.config.settings import SlackSettings
from healthlib.errors import DeliveryError, HealthlibError
from healthlib.notify.messages import Channel, Message
from healthlib.notify.services import Service
from healthlib.notify.slack import Webhook
from healthlib.notify.web import url_in

SLACK = "slack"  # in a table's `notify`


def slack(config: Config, variable: str | None = None) -> Channel:
    settings = config.settings.slack
    return Webhook(variable or settings.webhook_env, settings.timeout)


def others(config: Config) -> dict[str, Channel]:
    """Those under [notify], by their keys."""
    return {channel.key: channel for name in config.settings.notify for channel in _named(config, name)}


def served(config: Config, tables: Iterable[str]) -> dict[Channel, list[str]]:
    """The channels of these tables, each with those that it serves."""
    named, found = {name: _named(config, name) for name in config.settings.notify}, dict[Channel, dict[str, None]]()
    for table in (config.tables[name] for name in tables):
        for name in table.notify or [SLACK]:
            for channel in [slack(config, table.webhook_env)] if name == SLACK else named[name]:
                found.setdefault(channel, {})[table.name] = None
    return {channel: list(names) for channel, names in found.items()}


def _named(config: Config, name: str) -> list[Service]:
    return Service(config.settings.notify[name].url_env, config.settings.slack.timeout, name).for_each_recipient()


def shared_key(key: str) -> str:
    """What the history calls all of an email's recipients together."""
    return key.partition("#")[0]


def known(config: Config) -> dict[str, Channel]:
    """Every channel, by its key. Slack's is one only if a table uses it, or it is set."""
    default = [slack(config)] if url_in(slack(config).name) else []
    return {each.key: each for each in (*default, *others(config).values(), *served(config, config.tables))}


def title_of(config: Config, key: str) -> str:
    """What people call the channel that the history has under a key."""
    named = {shared_key(channel.key): channel.title for channel in others(config).values()}
    key = shared_key(key)
    return named.get(key) or ("Slack" if key in ("", config.settings.slack.webhook_env) else f"${key}")


def named_in(path: Path) -> list[Channel]:
    """Those that can be made out in a config that does not load, and may not even be TOML."""
    settings, text = SlackSettings(), ""
    with suppress(HealthlibError):
        text = read_text(path)
    variables = dict.fromkeys(re.findall(r"""^[^#\n]*\burl_env\s*=\s*["'](\w+)["']""", text, re.MULTILINE))
    services = (one for name in variables for one in Service(name, settings.timeout, f"${name}").for_each_recipient())
    return [Webhook(settings.webhook_env, settings.timeout), *services]


def send_each(drafts: Iterable[tuple[Channel, Message]]) -> tuple[list[Channel], list[str]]:
    """Send at once, storing nothing. Returns the channels that took theirs, and why the others did not."""
    took, problems = [], []
    for channel, draft in drafts:
        try:
            channel.send(draft)
            took.append(channel)
        except DeliveryError as error:
            problems.append(str(error))
    return took, list(dict.fromkeys(problems))


def titles(channels: Iterable[Channel]) -> str:
    return ", ".join(dict.fromkeys(each.title for each in channels))
