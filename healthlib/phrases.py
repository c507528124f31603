"""Numbers in human units. This is the only place where they are rounded."""

import math
from collections.abc import Sequence
from datetime import timedelta


def number(value: float, digits: int = 4) -> str:
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def rough(value: float, digits: int) -> str:
    """With the digits before the point rounded too."""
    return number(float(f"{value:.{digits}g}"), digits) if math.isfinite(value * 2) else f"{value:.{digits}g}"


def percent(share: float, digits: int = 2) -> str:
    """A share that is not quite 0 or 1 never reads as 0% or 100%."""
    while digits < 12 and share != 1 and number(100 * share, digits) == "100":
        digits += 1
    return f"{number(100 * share, digits)}%"


def duration(span: timedelta, digits: int = 3) -> str:
    seconds = abs(span.total_seconds())
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    if seconds < 48 * 3600:
        return f"{number(seconds / 3600, digits)} h"
    return f"{number(seconds / 86400, digits)} days"


def size(count: float) -> str:
    """Bytes, in the decimal units that the `max_bytes` setting reads."""
    power = min(int(math.log10(count) // 3), 5) if count >= 1 else 0
    return f"{number(count / 1000**power, 3)} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def plural(count: float, noun: str, many: str | None = None) -> str:
    return f"{number(count)} {noun if count == 1 else many or noun + 's'}"


def joined(words: Sequence[str]) -> str:
    """As a sentence lists them: "a, b and c"."""
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def first_few(words: Sequence[str], most: int) -> str:
    """Joined, with a count in place of two or more that come after `most`."""
    rest = len(words) - most
    return joined([*words[:most], f"{rest} more"] if rest > 1 else words)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
