"""The loose forms in which the API takes its arguments."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path

from healthlib.errors import HealthlibError
from healthlib.model.days import parse_day

Day = date | str

_FLAGS = re.compile(
    r"--(time-column|period|table|name|key|timezone|date-format|whole|until|live|location|billing-project"
    r"|source|select)\b"
)


def as_day(given: Day | None) -> date | None:
    return given.date() if isinstance(given, datetime) else parse_day(given) if isinstance(given, str) else given


def as_key(given: str | Sequence[str] | None) -> tuple[str, ...] | None:
    return None if given is None else (given,) if isinstance(given, str) else tuple(given)


def as_config(given: str | Path | None) -> Path | None:
    """A folder stands for the healthlib.toml in it."""
    path = Path(given).expanduser() if given else None
    return path / "healthlib.toml" if path and path.is_dir() else path


@contextmanager
def in_python_terms() -> Iterator[None]:
    """The errors of `add` speak of its flags, which are arguments here."""
    try:
        yield
    except HealthlibError as error:
        raise type(error)(_FLAGS.sub(lambda flag: f"{flag[1].replace('-', '_')}=", str(error))) from None
