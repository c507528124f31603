"""The words for a table's state and its periods, which the dashboard and the report share."""

from datetime import date, datetime

from healthlib import phrases
from healthlib.config import Table
from healthlib.model.days import DayRange, Period
from healthlib.tasks.status import TableStatus

WORDS = {
    "alert": "◆ Unwell",
    "error": "✕ Error",
    "stale": "◷ Stale",
    "warning": "▲ Warning",
    "learning": "○ Learning",
    "unchecked": "– Unchecked",  # noqa: RUF001
    "ended": "■ Ended",
    "skipped": "– Skipped",  # noqa: RUF001
    "pending": "… Not due",
    "unknown": "? Not measured",
    "ok": "✓ Healthy",
}


def word(state: str | None) -> str:
    return WORDS[state or "unknown"]


def since(status: TableStatus) -> str | None:
    if not status.since or not status.lead:
        return None
    days = DayRange(status.since, max(status.since, status.lead.day), status.table.step)
    return f"Since {short(days.first, days.period)}" + f" ({len(days)} {days.period.name}s)" * (len(days) > 1)


def short(day: date, period: Period) -> str:
    """Jun 1, week of Jun 1, Jun 2026, Q2 2026, or year ending March 2026."""
    if period.unit != "month":
        return f"{day:%b} {day.day}" if period.name == "day" else f"{period.name} of {day:%b} {day.day}"
    return f"{day:%b %Y}" if period.name == "month" else period.title(day).removeprefix("the ")


def span(days: DayRange) -> str:
    """Jun 1, Jun 1-3, or May 30-Jun 1."""
    first, last = (short(each, days.period).removeprefix(f"{days.period.name} of ") for each in (days.first, days.last))
    last = str(days.last.day) if len(days) > 1 and days.first.replace(day=1) == days.last.replace(day=1) else last
    return first if len(days) == 1 else f"{first}\N{EN DASH}{last}"


def heading(day: date, period: Period) -> str:
    return period.heading(period.start(day))


def long(day: date, period: Period) -> str:
    """The same, with a day's weekday."""
    return f"{day:%A} {day}" if period.name == "day" else heading(day, period)


def shape(table: Table) -> list[str]:
    """How it is watched."""
    days = f"{table.period}s by {table.time_column}, {table.zone.key}" if table.time_column else "measured whole"
    return list(filter(None, [days if table.profile else "", f"key {', '.join(table.key)}" if table.key else ""]))


def remarks(status: TableStatus, now: datetime) -> list[str]:
    """Beside its reason."""
    table, more = status.table, status.summary.finding_count - 1 if status.summary and status.lead else 0
    said = [
        since(status),
        f"from upstream: {status.cause}" if status.cause else None,
        phrases.plural(more, "more finding") if more else None,
        phrases.shorten(status.ack.described(now), 200) if status.ack else None,
        *mutes(status),
        *people(table),
    ]
    return list(filter(None, said))


def mutes(status: TableStatus) -> list[str]:
    return [f"{mute.check or 'Alerts'} muted through {mute.until}" for mute in status.mutes]


def people(table: Table) -> list[str]:
    owners = f"owner {', '.join(table.owner)}" if table.owner else ""
    return list(filter(None, [owners, " ".join(f"#{tag}" for tag in table.tags)]))
