"""The small languages inside the config: names, limits, durations, times of day and `${NAME}`."""

import hashlib
import json
import math
import operator
import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from healthlib.errors import ConfigError, nearest
from healthlib.privacy import has_password

ANY_ROWS = "any rows"
SENSITIVITIES = {"low": 0.6, "medium": 1.0, "high": 1.5}

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
_SPELLINGS = {"==": "=", "<>": "!=", "≥": ">=", "≤": "<=", "≠": "!="}
_NUMBER = re.compile(r"([+-]?(?:\d+(?:_\d{3})*\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?)\s*(%?)", re.ASCII | re.IGNORECASE)
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_UNIT_WORD = re.compile(r"(?<![a-z])(second|sec|minute|min|hour|hr|day|week)s?(?![a-z])")
_SPAN = re.compile(rf"(\d{{1,12}}(?:\.\d*)?|\.\d+)\s*({'|'.join(_SECONDS)})\s*")


@dataclass(frozen=True)
class Limit:
    """An `alert_if` condition, such as `< 4`, `> 5%` or `>= 2030-01-01`."""

    op: str
    bound: Decimal | datetime
    text: str

    def holds(self, value: Decimal | datetime) -> bool:
        return _OPERATORS[self.op](value, self.bound)

    @property
    def compare(self) -> Callable[[Any, Any], Any]:
        """Of values and bounds, which may be arrays."""
        return _OPERATORS[self.op]

    def in_zone(self, zone: ZoneInfo) -> "Limit":
        """With a bound that has an offset turned into local time, which is how values are compared."""
        if isinstance(self.bound, datetime) and self.bound.tzinfo:
            return replace(self, bound=self.bound.astimezone(zone).replace(tzinfo=None))
        return self

    @property
    def is_share(self) -> bool:
        return self.text.endswith("%")

    @property
    def is_floor(self) -> bool:
        return self.op in ("<", "<=", "!=")

    @property
    def is_ceiling(self) -> bool:
        return self.op in (">", ">=", "!=")


def composed(name: str) -> str:
    """An accented letter as one character, which is how it is typed. macOS stores it as two."""
    return unicodedata.normalize("NFC", name)


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:16]


def fold(name: str) -> str:
    """A column's name without what people do not see: letter case, outer spaces and how accents are stored."""
    return composed(name).strip().casefold()


def match_name(wanted: str, names: Iterable[str]) -> str | None:
    """The name that `wanted` means: itself, or the only one that differs in letter case or outer spaces."""
    alike = [name for name in names if fold(name) == fold(wanted)]
    return wanted if wanted in alike else alike[0] if len(alike) == 1 else None


def parse_number(text: str) -> Decimal | None:
    if len(text) > 400 or not (match := _NUMBER.fullmatch(text.strip())) or math.isinf(float(match[1])):
        return None
    return Decimal(match[1]) / 100 if match[2] else Decimal(match[1])


def parse_limit(text: str) -> Limit:
    if " ".join(text.lower().split()) == ANY_ROWS:
        return Limit(">", Decimal(0), ANY_ROWS)
    written = re.sub("^(==|<>|≥|≤|≠)", lambda sign: _SPELLINGS[sign[0]], text.strip())
    if op := next((op for op in _OPERATORS if written.startswith(op)), None):
        rest = written.removeprefix(op).strip()
        if (bound := parse_number(rest)) is not None:
            return Limit(op, bound, f"{op} {rest}")
        with suppress(ValueError):
            if 1000 <= (moment := datetime.fromisoformat(rest)).year <= 9000 or not moment.tzinfo:
                return Limit(op, moment, f"{op} {rest}")
    raise ValueError(
        f"'{text}' is not a condition. Write one of > >= < <= = != and then a number without separators, "
        'a percentage or a date, such as "< 4" or "> 5%"'
    )


def parse_duration(text: object) -> timedelta:
    """Go's durations (`1h30m`), with days and weeks added."""
    written = text.strip().lower() if isinstance(text, str) and len(text) < 100 else ""
    written = _UNIT_WORD.sub(lambda word: word[0][0], written)
    if not written or _SPAN.sub("", written):
        raise ValueError(f'\'{text}\' is not a duration. Write it with a unit, such as "90m", "24h" or "2d"')
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in _SPAN.findall(written))
    if not 0.001 <= seconds <= 100 * 365 * 86400:
        raise ValueError(f"'{text}' must be from a millisecond to 100 years")
    return timedelta(seconds=seconds)


def parse_clock(text: object) -> time:
    if isinstance(text, time):
        return text
    if isinstance(text, str) and (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?", text.strip())):
        return time(*(int(part or 0) for part in match.groups()))  # type: ignore[arg-type]
    raise ValueError(f"'{text}' is not a time of day. Write it on the 24-hour clock, such as \"09:00\"")


def parse_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        known = sorted(available_timezones())
    if same := [zone for zone in known if zone.casefold() == name.strip().casefold()]:
        return same[0]
    raise ValueError(f"'{name}' is not a time zone. {nearest(name, known)}")


def parse_sensitivity(value: object) -> float:
    if isinstance(value, str) and value.strip().lower() in SENSITIVITIES:
        return SENSITIVITIES[value.strip().lower()]
    if isinstance(value, int | float) and not isinstance(value, bool) and 0.1 <= value <= 10:
        return float(value)
    raise ValueError(f'\'{value}\' is not a sensitivity. Write "low", "medium", "high" or a number from 0.1 to 10')


def is_address(text: str) -> bool:
    """Such text is no path, and is never repeated, as it may hold a password."""
    return "://" in text or has_password(text)


def as_bucket(text: str) -> str:
    """With the usual name for a scheme that Hadoop or gcsfs spells otherwise."""
    return re.sub(r"(?i)^(s3[an]?|gc?s)://", lambda found: "s3://" if found[1][1] == "3" else "gs://", text)


def is_bucket(text: str) -> bool:
    return text.startswith(("s3://", "gs://"))


def expand(text: str, where: str) -> str:
    """Fill in each `${NAME}`. A source's waits until it is connected to, so reading the history needs none."""

    def lookup(match: re.Match[str]) -> str:
        if not (value := os.environ.get(match[1])):
            raise ConfigError(f"{where} reads the environment variable {match[1]}, which is not set. Set it first.")
        return value

    return re.sub(r"\$\{(\w+)\}", lookup, text)
