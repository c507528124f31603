"""HTTP to Slack and to the heartbeat. A URL is a secret, so no error repeats it or the text of an exception."""

import os
import re
from datetime import timedelta
from time import sleep
from typing import Any

import requests

from healthlib.errors import DeliveryError

ATTEMPTS = 3
FIRST_PAUSE = 0.5  # seconds; it doubles
LONGEST_PAUSE = 60.0  # a longer Retry-After leaves the message to the next run


class RefusedError(DeliveryError):
    """Slack will not take this one message, though it may take others."""


def url_in(variable: str) -> str | None:
    return os.environ.get(variable, "").strip() or None


def post(variable: str, payload: dict[str, Any], timeout: timedelta) -> None:
    """Returns once Slack has accepted the message."""
    for attempt in range(ATTEMPTS):
        pause = FIRST_PAUSE * 2**attempt
        try:
            status, word, retry_after = _request("POST", variable, timeout, payload)
        except requests.ReadTimeout:
            # It may have arrived, so trying again at once could say it twice.
            raise DeliveryError(f"Slack did not answer within {timeout.total_seconds():g} s.") from None
        except requests.RequestException as error:
            problem = f"Slack could not be reached ({type(error).__name__}). Check the network and ${variable}."
        else:
            if 200 <= status < 300:
                return
            problem = f"Slack answered {status} {word}".strip() + "."
            if status == 400:
                raise RefusedError(problem)
            if status != 429 and status < 500:
                raise DeliveryError(f"{problem} Check that ${variable} is a live incoming webhook.")
            pause = pause if retry_after is None else retry_after
        if attempt == ATTEMPTS - 1 or pause > LONGEST_PAUSE:
            break
        sleep(pause)
    raise DeliveryError(problem)


def beat(variable: str, timeout: timedelta) -> None:
    try:
        status, _, _ = _request("GET", variable, timeout)
    except requests.RequestException as error:
        raise DeliveryError(f"The heartbeat in ${variable} could not be reached ({type(error).__name__}).") from None
    if status >= 400:
        raise DeliveryError(f"The heartbeat in ${variable} answered {status}.")


def _request(
    method: str, variable: str, timeout: timedelta, payload: dict[str, Any] | None = None
) -> tuple[int, str, float | None]:
    """The status, Slack's one-word error if it gave one, and Retry-After."""
    url = url_in(variable)
    if not url or not re.fullmatch(r"https?://\S+", url):
        raise DeliveryError(
            f"${variable} {'does not hold a URL' if url else 'is not set'}. Set it to the full address."
        )
    try:
        # Slack redirects an unknown webhook to a page that answers 200.
        response = requests.request(
            method, url, json=payload, timeout=timeout.total_seconds(), allow_redirects=method == "GET"
        )
    except ValueError:
        raise DeliveryError(f"${variable} does not hold a valid URL. Set it to the full address.") from None
    word, wait = response.text.strip(), response.headers.get("Retry-After", "")
    return (
        response.status_code,
        word if re.fullmatch(r"[a-z_]{1,40}", word) and word not in url else "",
        float(wait) if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", wait) else None,
    )
