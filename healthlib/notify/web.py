"""Requests to a URL in an environment variable. It is a secret, so no error repeats it or an exception's text."""

import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import requests
from urllib3.exceptions import ConnectTimeoutError, ProxyError

from healthlib.errors import DeliveryError

T = TypeVar("T")


class RefusedError(DeliveryError):
    """This one message will not be taken, though others may be."""


class NotNowError(DeliveryError):
    """The request was not taken, so trying again cannot say anything twice."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True)
class Answer:
    status: int
    word: str  # the reason for a refusal, if the body is one word
    retry_after: float | None


def url_in(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def problem_with(variable: str) -> str | None:
    if not (url := url_in(variable)):
        state = "is empty" if variable in os.environ else "is not set"
    elif not re.fullmatch(r"https?://\S+", url):
        state = "does not hold a URL"
    else:
        try:
            requests.Request("GET", url).prepare()
            return None
        except ValueError:
            state = "does not hold a valid URL"
    return f"${variable} {state}. Set it to the full address."


def within(seconds: float, work: Callable[[], T]) -> T:
    """Raises TimeoutError after that long. A socket's own timeout starts again with each byte."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # a daemon does not keep the process from ending
    return result.result(seconds)


def request(who: str, variable: str, timeout: timedelta, payload: dict[str, Any] | None = None) -> Answer:
    """A POST of the payload, or a GET. It takes `timeout` at most, from looking up the host to the last byte."""
    if problem := problem_with(variable):
        raise DeliveryError(problem)
    url, seconds = url_in(variable), timeout.total_seconds()
    try:
        return within(seconds, lambda: _exchange(url, seconds, payload))
    except (TimeoutError, requests.Timeout):
        raise DeliveryError(f"{who} did not answer within {seconds:g} s.") from None
    except (OSError, ValueError) as error:
        advice = f"({type(error).__name__}). Check the network and ${variable}."
        if error.args and isinstance(getattr(error.args[0], "reason", None), ConnectTimeoutError | ProxyError):
            raise NotNowError(f"{who} could not be reached {advice}") from None
        raise DeliveryError(f"{who} gave no answer, as the connection failed {advice}") from None


def beat(variable: str, timeout: timedelta) -> None:
    if (status := request("The heartbeat", variable, timeout).status) >= 400:
        raise DeliveryError(f"The heartbeat in ${variable} answered {status}.")


def _exchange(url: str, seconds: float, payload: dict[str, Any] | None) -> Answer:
    # A POST that is redirected becomes a GET, whose 200 would pass for a delivery.
    method = "POST" if payload else "GET"
    with requests.request(method, url, json=payload, timeout=seconds, allow_redirects=not payload, stream=True) as got:
        word = "" if got.ok else next(got.iter_content(100), b"").decode("ascii", "replace").strip()
        wait = got.headers.get("Retry-After", "")
    return Answer(
        got.status_code,
        word if re.fullmatch(r"[a-z_]{1,40}", word) and word not in url else "",
        float(wait) if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", wait) else None,
    )
