"""Slack as a channel: its layout, its limits and its answers. Text from a table stays inert."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from datetime import timedelta
from time import monotonic, sleep
from typing import Any
from urllib.parse import urlsplit

import tenacity

from healthlib import phrases
from healthlib.errors import DeliveryError
from healthlib.notify import web
from healthlib.notify.messages import MAX_LINES, Message

ATTEMPTS = 3
FIRST_PAUSE = 0.5  # seconds; it doubles
LONGEST_PAUSE = 60.0  # a longer Retry-After leaves the message to the next run
PACE = 1.0  # seconds between messages to one webhook, which is Slack's limit
MAX_HEADER, MAX_HEADLINE, MAX_SECTION, MAX_TEXT, MAX_MENTIONS = 150, 400, 3000, 12_000, 20

# An id has digits within it. A word in capitals, such as SUPPORT or SALES2, is a name.
_ID = r"(?=\d|\w*\d[A-Z])[A-Z0-9]{6,}"
_MEMBER = re.compile(rf"<@([UW][A-Z0-9]+)>|<?@?([UW]{_ID})>?")
_GROUP = re.compile(rf"<!subteam\^(S[A-Z0-9]+)>|(S{_ID})")

_last_sent: dict[str, float] = {}


@dataclass(frozen=True)
class Webhook:
    name: str  # of the variable that holds its URL
    timeout: timedelta = field(compare=False)
    title = "Slack"
    is_pager = False

    @property
    def key(self) -> str:
        return self.name

    @property
    def problem(self) -> str | None:
        return web.problem_with(self.name)

    def send(self, draft: Message) -> str:
        if problem := self.problem:
            raise DeliveryError(problem)
        if urlsplit(web.url_in(self.name)).path.startswith(("/triggers/", "/workflows/")):
            self._post({"text": _fit(draft.preview, MAX_TEXT)})  # a workflow takes flat text, and ignores blocks
            return draft.preview
        bare = {"text": _fit(draft.headline, MAX_HEADLINE), "mrkdwn": False, "unfurl_links": False}
        try:
            self._post({**bare, "blocks": _blocks(draft), "unfurl_media": False})
        except web.RefusedError:  # the headline alone is better than nothing
            self._post(bare)
            return _cut(draft.headline, MAX_HEADLINE)
        return draft.preview

    def _post(self, payload: dict[str, Any]) -> None:
        if (early := _last_sent.get(self.name, -PACE) + PACE - monotonic()) > 0:
            sleep(early)
        tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, web.NotNowError) and (error.retry_after or 0) <= LONGEST_PAUSE
            ),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=_pause,
            sleep=sleep,
            reraise=True,
        )(self._post_once, payload)
        _last_sent[self.name] = monotonic()

    def _post_once(self, payload: dict[str, Any]) -> None:
        answer = web.request("Slack", self.name, self.timeout, payload)
        problem = f"Slack answered {answer.status} {answer.word}".strip() + "."
        if answer.status == 400:
            raise web.RefusedError(problem)
        if answer.status == 429 or answer.status >= 500:
            raise web.NotNowError(problem, answer.retry_after)
        if answer.status >= 300:
            raise DeliveryError(f"{problem} Check that ${self.name} is a live incoming webhook.")


def _pause(state: tenacity.RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "retry_after", None)
    return asked or tenacity.wait_exponential(FIRST_PAUSE)(state)


def _blocks(draft: Message) -> list[dict[str, Any]]:
    # Only the link and the mentions are markup. All that comes from a table goes into plain_text.
    link = [f"<{_escape(draft.link)}|Open in healthlib>"] if draft.link else []
    markup = "  ".join([*map(_mention, draft.owners[:MAX_MENTIONS]), *link])
    bullets = "\n".join(_cut(each, MAX_SECTION // MAX_LINES - 1) for each in draft.bullets)
    texts = [
        _plain(draft.context, MAX_SECTION),
        {"type": "mrkdwn", "text": markup, "verbatim": True},
        *(_plain(text, MAX_SECTION) for text in (bullets, draft.rest, *draft.notes)),  # no note crowds out another
    ]
    sections = [{"type": "section", "text": text} for text in texts if text["text"]]
    return [{"type": "header", "text": _plain(draft.title, MAX_HEADER)}, *sections]


def _mention(owner: str) -> str:
    """Slack notifies only by id. Any other name is shown as it is."""
    if member := _MEMBER.fullmatch(owner):
        return f"<@{member[1] or member[2]}>"
    if group := _GROUP.fullmatch(owner):
        return f"<!subteam^{group[1] or group[2]}>"
    return f"<!{owner[1:]}>" if owner in ("@here", "@channel") else _fit(owner, 40)


def _plain(text: str, limit: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": _fit(text, limit), "emoji": False}


def _escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _cut(text: str, limit: int) -> str:
    """As much of the text as is within `limit` once escaped, counting as Slack does, in UTF-16 units."""

    def size(length: int) -> int:
        return len(_escape(phrases.shorten(text, length)).encode("utf-16-le", "replace")) // 2

    return phrases.shorten(text, bisect_right(range(1, limit + 1), limit, key=size))


def _fit(text: str, limit: int) -> str:
    return _escape(_cut(text, limit))
