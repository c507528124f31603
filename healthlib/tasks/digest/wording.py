"""A digest's words. However many tables there are, it fits one message."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from healthlib import phrases
from healthlib.model.days import DayRange, listed
from healthlib.model.findings import Ending
from healthlib.notify.messages import Message
from healthlib.tasks.digest.gathering import Open, TableNews

# In characters. Seven full sections are within the 12,000 of a Slack workflow, the tightest of the limits.
MAX_LINE, MAX_LINES, MAX_REST = 260, 1300, 300

_ENDINGS = {
    Ending.RECOVERED: "recovered",
    Ending.UNREPAIRED: "its bad days were repaired or labelled",
    Ending.CHECKED: "can be checked again",
    Ending.WARNING: "only a warning now",
    Ending.SETTLED: "settled at a new normal",
    Ending.MISTIMED: "was judged by a wrong clock",
    Ending.WITHDRAWN: "was not broken",
    Ending.LABELLED: "accepted with a label",
    Ending.UNWATCHED: "no longer checked for this",
}

Line = tuple[str, str]  # a table, and what is said of it


def message_of(tables: Sequence[TableNews], lapse: str | None, days: int, now: datetime, link: str | None) -> Message:
    incidents = sorted(((each.table, each.open) for each in tables if each.open), key=lambda each: each[1].opened_at)
    loud = {name: each for name, each in incidents if not each.muted_until}
    muted = {name: each for name, each in incidents if each.muted_until}
    sections = {
        "Still open": list(_open(loud, now)),
        "Muted": list(_open(muted, now)),
        "Not checked": [(each.table, each.unchecked) for each in tables if each.unchecked],
        "Days not repaired": [(each.table, listed(each.unrepaired)) for each in tables if each.unrepaired],
        "Warnings": [(each.table, each.warning) for each in tables if each.warning],
        "Mended": [
            (each.table, f"{_ENDINGS[one.ending]} ({DayRange(one.first, max(one.first, one.last))})")
            for each in tables
            for one in each.closed
        ],
        # Every table's first notice comes before any table's second.
        "Notices": [
            (name, text)
            for _, name, text in sorted((n, each.table, text) for each in tables for n, text in enumerate(each.notices))
        ],
    }
    counts = [f"{len(loud)} open"] * bool(loud) + [f"{len(muted)} muted"] * bool(muted)
    nouns = {
        "Not checked": ("not checked",) * 2,
        "Days not repaired": ("not repaired",) * 2,
        "Warnings": ("warning", "warnings"),
        "Mended": ("mended",) * 2,
        "Notices": ("notice", "notices"),
    }
    counts += [phrases.plural(len(sections[heading]), *noun) for heading, noun in nouns.items() if sections[heading]]
    state = ", ".join(["the monitor needs attention"] * bool(lapse) + counts) or "nothing is open"
    span = f"{phrases.plural(len(tables), 'table')}, over the last {phrases.plural(days, 'day')}."
    notes = [_section(heading, lines) for heading, lines in sections.items() if lines]
    return Message(f"healthlib digest: {state}", f"{lapse or ''} {span}".strip(), notes=notes, link=link, tone="info")


def _open(incidents: dict[str, Open], now: datetime) -> Iterator[Line]:
    """Oldest first, with the tables that one explains under it. The cause may be another channel's table."""
    explained: dict[str, list[str]] = {}
    for name, each in incidents.items():
        root, seen = name, {name}
        while root in incidents and (cause := incidents[root].cause) and cause not in seen:
            seen.add(root := cause)
        explained.setdefault(root, []).extend([name] if each.cause and root != name else [])
    for root, names in explained.items():
        each = incidents.get(root) or incidents[names[0]]
        age = f"open for {phrases.duration(now - each.opened_at)}, bad since {each.since}"
        age += f", muted through {each.muted_until}" if each.muted_until else ""
        line = f"{age}. {each.message}" if root in incidents else f"upstream; {age}."
        affected = f"\nIt affects {phrases.plural(len(names), 'table')}: {', '.join(names)}" if names else ""
        taken = "\n" + " ".join(each.ack.described(now).split()) if each.ack else ""
        yield root, " ".join(line.split()) + taken + affected


def _section(heading: str, lines: Sequence[Line]) -> str:
    shown: list[str] = []
    for name, text in lines:
        parts = (text if heading in ("Still open", "Muted") else " ".join(text.split())).split("\n")
        bullet = "\n   ".join(phrases.shorten(each, MAX_LINE) for each in (f"• {name}: {parts[0]}", *parts[1:]))
        if len("\n".join([*shown, bullet])) > MAX_LINES:
            break
        shown.append(bullet)
    if rest := [name for name, _ in lines[len(shown) :]]:
        shown.append(phrases.shorten(f"and {len(rest)} more: {', '.join(dict.fromkeys(rest))}", MAX_REST))
    return "\n".join([heading, *shown])
