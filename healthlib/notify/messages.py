"""Messages that can be acted on from a phone, within Slack's limits, with table text kept inert."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from healthlib import phrases

MAX_LINES = 10
MAX_LINE = 280  # ten of them fit one section of 3,000 characters

_SLACK_ID = re.compile(r"<?@?([UW][A-Z0-9]{6,})>?")
_GROUP_ID = re.compile(r"(?:<!subteam\^)?(S[A-Z0-9]{6,})>?")


@dataclass(frozen=True)
class Draft:
    """A message's parts, as plain text."""

    title: str
    context: str = ""
    lines: Sequence[str] = ()
    more: int = 0
    notes: Sequence[str] = ()
    link: str | None = None
    owners: Sequence[str] = field(default_factory=tuple)

    @property
    def preview(self) -> str:
        parts = [self.title, self.context, *self.owners, self.link or "", *self._bullets, *self.notes, self._rest]
        return "\n".join(filter(None, parts))

    @property
    def payload(self) -> dict[str, Any]:
        # Only the link and the mentions are markup. All that comes from a table goes into plain_text.
        markup = [
            *map(_mention, self.owners[:20]),
            *([f"<{_escape(self.link)}|Open in healthlib>"] if self.link else []),
        ]
        blocks: list[dict[str, Any]] = [{"type": "header", "text": _plain(self.title, 150)}]
        if self.context:
            blocks.append({"type": "section", "text": _plain(self.context, 3000)})
        if markup:
            blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": "  ".join(markup), "verbatim": True}})
        for text in ("\n".join(self._bullets), "\n".join(self.notes), self._rest):
            if text:
                blocks.append({"type": "section", "text": _plain(text, 3000)})
        headline = _fit(": ".join([self.title, *self.lines[:1]]), 400)
        return {"text": headline, "blocks": blocks, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}

    @property
    def _bullets(self) -> list[str]:
        return [f"• {_cut(' '.join(line.split()), MAX_LINE)}" for line in self.lines]

    @property
    def _rest(self) -> str:
        return f"and {self.more} more" if self.more else ""


def _mention(owner: str) -> str:
    """Slack notifies only by id. Any other name is shown as it is."""
    if user := _SLACK_ID.fullmatch(owner):
        return f"<@{user[1]}>"
    if group := _GROUP_ID.fullmatch(owner):
        return f"<!subteam^{group[1]}>"
    return f"<!{owner[1:]}>" if owner in ("@here", "@channel") else _fit(owner, 40)


def _plain(text: str, limit: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": _fit(text, limit), "emoji": False}


def _escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _cut(text: str, limit: int) -> str:
    """Shorten text so that it is within `limit` once escaped, counting as Slack does, in UTF-16 units."""
    length = limit
    while len(_escape(phrases.shorten(text, length)).encode("utf-16-le", "replace")) > 2 * limit:
        length = length * 9 // 10
    return phrases.shorten(text, length)


def _fit(text: str, limit: int) -> str:
    return _escape(_cut(text, limit))
