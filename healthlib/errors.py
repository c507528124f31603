"""The errors that healthlib raises on purpose. Each message gives the cause and what to do next."""

import logging
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from healthlib.privacy import is_personal, redacted


class HealthlibError(Exception):
    """The root: a command prints one of these without a traceback and exits 2."""

    def __init__(self, *parts: object) -> None:
        # Errors are printed, stored and sent, and may quote an engine, a path or a setting.
        super().__init__(*(redacted(part) if isinstance(part, str) else part for part in parts))


class ConfigError(HealthlibError):
    """The config or an argument is wrong."""


class LimitError(HealthlibError):
    """The work is past a stated limit or the cost cap, and was refused."""


class SourceError(HealthlibError):
    """A table could not be read."""


class SourceDownError(SourceError):
    """The whole source is out of reach. The message names no table, so that its tables share one alert."""


class MissingTableError(SourceError):
    """The source answers, but the table or file is not there."""


class QueryError(SourceError):
    """The engine refused one statement. Fewer columns may still work."""


class TooLargeError(QueryError):
    """A statement ran out of memory. Fewer days may still work."""


class UnreadableRowsError(QueryError):
    """A sound statement failed on the rows that it read. Other days may still work."""


class HistoryError(HealthlibError):
    """The history could not be read or written."""


class DeliveryError(HealthlibError):
    """A channel did not accept a message."""


def crash_message(error: Exception, where: str = "on this table") -> str:
    """For a fault of healthlib's own. Its text could hold a cell's value or a password."""
    logging.getLogger(__name__).debug("Failed at %s", traceback.extract_tb(error.__traceback__)[-1])
    return f"healthlib failed {where} with {type(error).__name__}. Please report it."


@contextmanager
def contained(failures: dict[str, str], check: str) -> Iterator[None]:
    """A fault of healthlib's own costs only this check, and is noted under its name."""
    try:
        yield
    except HealthlibError:
        raise
    except Exception as error:
        failures[check] = crash_message(error, f"in the check '{check}'")


def nearest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the closest known one, or else the first few."""
    by_fold = {each.casefold(): each for each in known if not is_personal(each)}
    if close := get_close_matches(name.casefold(), by_fold, n=1):
        return f"Did you mean '{by_fold[close[0]]}'?"
    names = list(by_fold.values())
    if not names:
        return "There are none yet."
    return f"Choose from: {', '.join(names[:25])}{', ...' if len(names) > 25 else ''}."
