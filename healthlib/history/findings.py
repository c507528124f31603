"""What alert runs have found, for the view `table_findings`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import ClassVar

from healthlib.history.records import History
from healthlib.model.days import DayRange
from healthlib.model.verdicts import Verdict


@dataclass(frozen=True)
class DayFindings:
    """One for each check and series, as a run last saw it. It stays when the day is mended."""

    KIND: ClassVar[str] = "findings"

    table: str
    day: date
    verdicts: tuple[Verdict, ...]

    @property
    def key(self) -> str:
        return self.day.isoformat()


def findings_to_store(history: History, findings: Sequence[Verdict]) -> list[DayFindings]:
    """The days on which a run's findings add to the stored ones, or differ from them."""
    if not findings:
        return []
    days = DayRange(min(each.day for each in findings), max(each.day for each in findings))
    records = history.read([DayFindings], sorted({each.table for each in findings}), days).of(DayFindings)
    stored = {(each.table, each.day): each.verdicts for each in records}
    merged = {place: {each.series_key: each for each in verdicts} for place, verdicts in stored.items()}
    for each in findings:
        merged.setdefault((each.table, each.day), {})[each.series_key] = each
    latest = {place: tuple(found.values()) for place, found in merged.items()}
    return [DayFindings(*place, verdicts) for place, verdicts in latest.items() if verdicts != stored.get(place)]
