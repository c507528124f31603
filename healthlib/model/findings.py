"""A finding as the history keeps it: one series on one day, from when it was found until it ended."""

from dataclasses import dataclass, fields, replace
from datetime import date, datetime
from enum import StrEnum
from typing import Any, ClassVar
from uuid import uuid4

from healthlib.model.catalogue import FAILING_ROWS, UNMEASURED
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Status, Verdict

Place = tuple[SeriesKey, date, bool]  # a series, a day, and whether it is an error


class Ending(StrEnum):
    """How a finding or an incident ended."""

    RECOVERED = "recovered"  # its days are good now
    UNREPAIRED = "unrepaired"  # the new days are good, and its own are not
    CHECKED = "checked"  # it was only errors, and the table can be checked again
    SETTLED = "settled"  # the change did no harm and lasted, and is now the baseline
    WARNING = "warning"  # its finding stands, and only warns now
    WITHDRAWN = "withdrawn"  # its days were young, and went on changing as this table's do
    MISTIMED = "mistimed"  # a run whose clock was ahead found it, on days that have not come yet
    LABELLED = "labelled"
    UNWATCHED = "unwatched"  # the table or its check left the config


@dataclass(frozen=True, kw_only=True)
class Finding(Verdict):
    """One that ends and comes back is a new one."""

    KIND: ClassVar[str] = "findings"

    key: str
    found_at: datetime
    ended_at: datetime | None = None
    ending: Ending | None = None
    spoils_day: bool = False  # else it is a warning, an error, or about a moment, as staleness is
    is_excluded: bool = False  # from its series' baseline
    is_held: bool = False  # a change to a past day brought it, so that good new days do not end its incident
    is_open: bool = False  # it is among what is wrong now...
    rank: int = 0  # ...at this place, or it last was
    incident: str | None = None
    # When a run reported it, with the words and the item that it had then. SQL cannot make those for `table_findings`.
    reported_at: datetime | None = None
    sentence: str | None = None
    category: str | None = None
    # Of one day's part in damage. Each run reports the parts together, as one finding on its own day.
    definition: str | None = None
    good_version: datetime | None = None  # when the day was first seen as it was before

    @classmethod
    def of(cls, verdict: Verdict, now: datetime, **facts: Any) -> "Finding":
        return cls(**_fields_of(verdict), key=uuid4().hex, found_at=now, **facts)

    @property
    def verdict(self) -> Verdict:
        return Verdict(**_fields_of(self))

    @property
    def is_damage(self) -> bool:
        return self.definition is not None

    def reported(self, verdict: Verdict, now: datetime) -> "Finding":
        """With the figures that a run has just given."""
        finding = replace(self, **_fields_of(verdict))
        return replace(finding, sentence=verdict.message, category=verdict.item, reported_at=self.reported_at or now)

    def ended(self, ending: Ending, now: datetime) -> "Finding":
        return replace(self, ended_at=now, ending=ending, is_open=False)


def place_of(finding: Verdict) -> Place:
    return finding.series_key, finding.day, finding.status is Status.ERROR


def topic(finding: Verdict) -> str:
    """What a finding is about, for a person: a column, a rule, or one trait of the whole table."""
    is_unmeasured = finding.metric in UNMEASURED and finding.metric != "schema" and not finding.kind.is_automatic
    if is_unmeasured:
        return f"check {finding.check}"
    if finding.metric == FAILING_ROWS.name:
        return f"check {finding.check}" + f" of {finding.column}" * bool(finding.column)
    return f"table {finding.metric}" if finding.column is None else f"column {finding.column}"


def _fields_of(verdict: Verdict) -> dict[str, Any]:
    return {name: getattr(verdict, name) for name in _VERDICT_FIELDS}


_VERDICT_FIELDS = [field.name for field in fields(Verdict)]
