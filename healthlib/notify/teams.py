"""A message as a card for Teams. Apprise's own card is Markdown, in which a table's text could link or mention."""

import json
from bisect import bisect_right
from typing import Any

from healthlib import phrases
from healthlib.notify.messages import Message

MAX_TEXT = 20_000  # bytes of JSON. Teams takes 28 kB in all


def card(draft: Message) -> dict[str, Any]:
    parts = [draft.title, draft.context, ", ".join(draft.owners), *draft.bullets, draft.rest, *draft.notes]
    # A run of text is never Markdown, but {{DATE(...)}} in it would be worked out.
    parts = [each.replace("{{", "{\u200b{") for each in parts if each]

    def blocks(longest: int) -> list[dict[str, Any]]:
        return [
            {"type": "RichTextBlock", "spacing": "None" if number else "Default", "inlines": [_run(line)]}
            for part in parts
            for number, line in enumerate(phrases.shorten(part, longest).split("\n"))
        ]

    body = blocks(bisect_right(range(1, MAX_TEXT), MAX_TEXT, key=lambda longest: len(json.dumps(blocks(longest)))))
    body[0]["inlines"][0] |= {"weight": "Bolder", "size": "Large"}
    content = {
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": body,
        "actions": [{"type": "Action.OpenUrl", "title": "Open in healthlib", "url": draft.link}] if draft.link else [],
        "msteams": {"width": "full"},
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": content}
    return {"type": "message", "attachments": [attachment]}


def _run(text: str) -> dict[str, str]:
    return {"type": "TextRun", "text": text}
