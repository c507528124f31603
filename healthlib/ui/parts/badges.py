"""A status in a word, a sign and a colour, the same on every page."""

from collections.abc import Sequence
from datetime import datetime

from healthlib import phrases
from healthlib.incidents.health import Health
from healthlib.markup import Html, tag
from healthlib.model.verdicts import Status, Verdict
from healthlib.tasks.captions import short, since, word
from healthlib.tasks.status import TableStatus
from healthlib.ui.parts import text


def pill(status: str | None, words: str | None = None) -> Html:
    return tag("span", f"hl-pill hl-{status or 'unknown'}", words or word(status))


def verdict(state: Status | Health | None, findings: Sequence[Verdict] = ()) -> Html:
    """The same for one day or one check; or for the table, where `TableStatus.on` lets that speak for the day."""
    if state is Health.WARNING or (findings and state is Status.OK):  # it is built from harm, or they only warn
        return pill(Health.WARNING)
    if isinstance(state, Health):
        return pill(state, f"{word(state)} now")
    return pill(state, {"alert": "◆ Finding", "ok": "✓ Passed"}.get(state or ""))


def reason(status: TableStatus, named: bool = False) -> None:
    """Why a table is not healthy. It is `named` where the page is about more than its present."""
    health, begun = status.health, since(status)
    said = f"{status.table.name}: {word(health)} now. " * named + status.reason + (f" {begun}." if begun else "")
    text.notice(
        said, "error" if health in (Health.ALERT, Health.ERROR) else "warning" if health.needs_attention else "info"
    )


def ago(moment: datetime, now: datetime) -> str:
    return "just now" if abs((now - moment).total_seconds()) < 90 else f"{phrases.duration(now - moment)} ago"


def freshness(status: TableStatus) -> tuple[str, str, bool]:
    """How fresh a table was when it was last looked at: a few words, a remark, and whether that is bad."""
    table, summary = status.table, status.summary
    if not summary:
        return "Unknown", "", False
    if found := summary.freshness:
        age = "" if found.value is None else f"{phrases.number(found.value, 3)} h old"
        if found.status is Status.OK:
            return ("Was fresh" if status.health is Health.STALE else "Fresh"), age, False
        words = {Status.ALERT: "◆ Late", Status.ERROR: "✕ Unknown"}.get(found.status, "Not due")
        return words, age, found.status in (Status.ALERT, Status.ERROR)
    if table.until and not summary.resumed:
        return "Ended", str(table.until), False
    if not table.time_column or not table.profile:
        return "Not checked", "no time column" * table.profile, False
    if latest := max((day for day, rows in summary.rows.items() if rows), default=None):
        when = short(latest, table.step)
        return when[0].upper() + when[1:], f"latest {table.period} with rows", False
    return "No recent rows", "", False
