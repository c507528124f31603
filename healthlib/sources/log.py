"""A line in the log for each query, with nothing in it that could be a cell or a secret."""

import logging
import re
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from healthlib import phrases
from healthlib.config import Table
from healthlib.privacy import Policy

SHOWN_CHARACTERS = 400

log = logging.getLogger(__name__)
_running = ContextVar("running", default=False)  # one way to run a query may go through another


def logged(run: Callable[..., Any], table: Table, is_own: bool) -> Callable[..., Any]:
    """A user's query can hold anything, so none of its text is shown. Nor is an error's, which is reported anyway."""

    def timed(sql: str, *limits: object, **named: object) -> Any:
        if _running.get() or not log.isEnabledFor(logging.DEBUG):
            return run(sql, *limits, **named)
        start, token, outcome = time.monotonic(), _running.set(True), "failed"
        try:
            found = run(sql, *limits, **named)
            outcome = "too costly" if found is None else phrases.plural(len(found if is_own else found.rows), "row")
            return found
        finally:
            _running.reset(token)
            seconds = time.monotonic() - start
            shown = outline(sql, table.dialect) if is_own else "a SQL check"
            log.debug("%s: query in %.2f s, %s: %s", table.name, seconds, outcome, shown)

    return timed


def outline(sql: str, dialect: str) -> str:
    """The start of a statement, without comments, and with a ? for each literal and each name that is a value."""
    from sqlglot import tokenize
    from sqlglot.errors import SqlglotError

    try:
        tokens = tokenize(sql, dialect)[:SHOWN_CHARACTERS]
    except SqlglotError:
        return "(not shown)"
    text, end = "", -1
    for token in tokens:
        kind = token.token_type.name
        is_plain = kind == "IDENTIFIER" or re.fullmatch(r"[A-Za-z_][\w ]*|[^\w\s]+", token.text)
        is_shown = is_plain and "STRING" not in kind and not Policy().hides_name(token.text)
        text += " " * (token.start > end + 1) + (sql[token.start : token.end + 1] if is_shown else "?")
        end = token.end
    return phrases.shorten(" ".join(text.split()), SHOWN_CHARACTERS)
