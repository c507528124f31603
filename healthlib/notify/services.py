"""Teams, email, PagerDuty, a plain webhook or any other service of Apprise's as a channel.

Apprise's log and errors may quote the URL, so none of their text is passed on.
"""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import lru_cache
from typing import Any
from uuid import uuid4

import tenacity

from healthlib import phrases
from healthlib.config import fingerprint
from healthlib.errors import DeliveryError
from healthlib.notify import teams, web
from healthlib.notify.messages import Message

ATTEMPTS = 3
FIRST_PAUSE = 1.0  # seconds; it doubles. Apprise does not pass on Retry-After
MAX_SUMMARY = 1024  # PagerDuty's limit, in bytes
_VERBATIM = ("jsons", "forms", "xmls", "mailtos")  # no chat, so nothing in the text can mention anyone
# Chats read @name, <!here> and [words](link) even in what Apprise sends as text. A space of no width prevents it.
_INERT = str.maketrans({sign: f"{sign}\u200b" for sign in "@<]"})

_logged: ContextVar[list[str] | None] = ContextVar("logged", default=None)


class RecipientError(web.RefusedError):
    """The mail server would not take a message for one address."""

    def __init__(self, service: "Service") -> None:
        super().__init__()
        # Other errors hide an address, as it may be a cell's. This one was set up to be written to.
        self.args = (
            f"The mail server of {service.title} refused the message for {service.recipient}. "
            f"Check that address and the sender in ${service.name}.",
        )


@dataclass(frozen=True)
class Service:
    name: str  # of the variable that holds its URL
    timeout: timedelta = field(compare=False)
    title: str = field(compare=False)
    recipient: str = ""  # the one of an email's addresses that it writes to

    @property
    def key(self) -> str:
        return f"notify.{self.name}" + (f"#{fingerprint(self.recipient.casefold())}" if self.recipient else "")

    @property
    def problem(self) -> str | None:
        try:
            _, warnings = self._open()
        except DeliveryError as error:
            return str(error)
        if any(re.match("Dropped invalid (To|.*Copy) email", line) for line in warnings):
            return f"One of the recipients in ${self.name} is not an email address, and gets nothing. Correct it."
        return None

    def for_each_recipient(self) -> list["Service"]:
        """Each of an email's addresses is a channel, so that a refusal of one costs the others nothing."""
        url = web.url_in(self.name)
        recipients = _recipients(self, url) if url.lower().startswith("mailto") else ()
        return [replace(self, recipient=address) for address in recipients] or [self]

    @property
    def is_pager(self) -> bool:
        return web.url_in(self.name).lower().startswith("pagerduty://")

    def send(self, draft: Message) -> str:
        if not self.is_pager:
            self._notify(draft)
        elif draft.tone == "info":  # a test must not leave a page open
            opening = replace(draft, pages=[f"healthlib-test-{uuid4().hex}"])
            self._notify(opening)
            self._notify(replace(opening, tone="success"))
        else:
            for page in draft.pages:
                self._notify(replace(draft, pages=[page]))
        return draft.preview

    def _open(self) -> tuple[Any, list[str]]:
        """Apprise's service, and its warnings about the URL."""
        try:
            import apprise
        except ImportError:
            raise DeliveryError(
                f"The channel {self.title} needs Apprise. Install it with: pip install 'healthlib[notify]'"
            ) from None
        if not (url := web.url_in(self.name)):
            state = "is empty" if self.name in os.environ else "is not set"
            raise DeliveryError(f"${self.name} {state}. Set it to the Apprise URL of {self.title}.")
        if re.search(r"[\s,]\w+://", url):
            raise DeliveryError(f"${self.name} holds several URLs. Give each its own [notify.NAME].")
        # Its icons would be fetched from another site.
        asset = apprise.AppriseAsset(app_id="healthlib", app_desc="healthlib", image_url_mask="", image_url_logo="")
        with _captured() as warnings:
            try:
                service: Any = apprise.Apprise.instantiate(url, asset)
            except Exception as error:
                raise DeliveryError(f"Apprise failed with {type(error).__name__} on ${self.name}. Check it.") from None
        if service is None:
            hint = " For a plain webhook, write jsons:// in place of https://." if url.startswith("http") else ""
            raise DeliveryError(f"${self.name} does not hold a URL that Apprise knows.{hint}")
        service.redirects = False  # a POST that is redirected becomes a GET, whose 200 would pass for a delivery
        service.socket_connect_timeout = service.socket_read_timeout = self.timeout.total_seconds()
        if self.recipient:
            service.targets, service.cc, service.bcc = [(False, self.recipient)], set(), set()
        return service, warnings

    def _notify(self, draft: Message) -> None:
        tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(web.NotNowError),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(FIRST_PAUSE),
            reraise=True,
        )(self._notify_once, draft)

    def _notify_once(self, draft: Message) -> None:
        (service, _), seconds = self._open(), self.timeout.total_seconds()
        advice = f"Check the network and ${self.name}."

        def work() -> tuple[bool, list[str]]:
            with _captured() as lines:
                title, body = _prepare(service, draft)
                # Were it split, the parts that arrived would be repeated when a later one fails.
                return service.notify(body, title, draft.tone, overflow="truncate", body_format="text"), lines

        try:
            is_taken, lines = web.within(seconds, work)
        except TimeoutError:
            raise DeliveryError(f"{self.title} did not answer within {seconds:g} s.") from None
        except Exception as error:
            raise DeliveryError(f"{self.title} failed with {type(error).__name__}. {advice}") from None
        if is_taken:
            return
        if self.recipient and any(line.startswith("Sending email to") for line in lines):
            raise RecipientError(self)
        if not (found := re.search(r"\berror=([1-5]\d\d)\b", " ".join(lines))):
            raise DeliveryError(f"{self.title} could not be reached, or did not take the message. {advice}")
        status, problem = int(found[1]), f"{self.title} answered {found[1]}."
        if status == 429 or status >= 500:
            raise web.NotNowError(problem)
        raise (web.RefusedError if status in (400, 413) else DeliveryError)(f"{problem} Check ${self.name}.")


@lru_cache(maxsize=64)
def _recipients(channel: Service, _url: str) -> tuple[str, ...]:
    """Those of `to`, `cc` and `bcc`. None if the URL is wrong, which sending then reports."""
    with suppress(DeliveryError):
        service, _ = channel._open()
        addresses = [*(address for _, address in service.targets), *sorted(service.cc | service.bcc)]
        return tuple({address.casefold(): address for address in addresses}.values())
    return ()


def _prepare(service: Any, draft: Message) -> tuple[str, str]:
    """The title and the body, as plain text. Apprise escapes them for a service that takes HTML or Markdown."""
    title, body = " ".join(draft.title.split()), replace(draft, title="").preview or draft.title
    if service.secure_protocol == "pagerduty":
        service.action, service.dedup = "resolve" if draft.is_closing else "trigger", draft.pages[0]
        service.details["message"], service.click = draft.preview, draft.link or service.click
        summary = phrases.shorten(" ".join(draft.headline.split()), MAX_SUMMARY)
        return "", summary.encode(errors="replace")[:MAX_SUMMARY].decode(errors="ignore")
    if "workflows" in (service.secure_protocol or ()) and not service.template:
        service.gen_payload = lambda **_: teams.card(draft)
    if service.secure_protocol in _VERBATIM:
        return title, body
    return title.translate(_INERT), body.translate(_INERT)


@contextmanager
def _captured() -> Iterator[list[str]]:
    """Apprise's warnings in this thread, which are the only place where it gives a status. Nothing reaches a log."""
    logging.getLogger("apprise").addFilter(_capture)
    token = _logged.set(lines := list[str]())
    try:
        yield lines
    finally:
        _logged.reset(token)


def _capture(record: logging.LogRecord) -> bool:
    if (lines := _logged.get()) is not None and record.levelno >= logging.WARNING:
        lines.append(record.getMessage())
    return lines is None
