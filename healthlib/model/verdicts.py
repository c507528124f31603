"""What checks and people say of a day."""

from dataclasses import dataclass, field, fields, replace
from datetime import date, datetime
from enum import StrEnum
from typing import ClassVar, Self

from healthlib.model.checks import CheckKind, kind_of
from healthlib.model.days import DayRange
from healthlib.model.reasons import Reason
from healthlib.model.records import Rename
from healthlib.model.series import SeriesKey

FAILURE = "failure"  # the metric of a check that healthlib itself failed in


class Status(StrEnum):
    """A verdict's outcome, worst first."""

    ALERT = "alert"
    ERROR = "error"
    OK = "ok"
    LEARNING = "learning"
    SKIPPED = "skipped"
    PENDING = "pending"


@dataclass(frozen=True)
class Verdict:
    """What one check says of one metric on one day. One whose status is `alert` is a finding."""

    table: str
    day: date
    column: str | None
    metric: str
    check: str
    status: Status
    reason: Reason
    value: float | None = None
    low: float | None = None
    high: float | None = None
    expected: float | None = None
    item: str | None = None  # the category, where the metric is one value's share
    severity: float = 0.0  # the distance from the expected value, where 1 is the edge of the range
    warn_only: bool = False
    segment: dict[str, str] | None = field(default=None, hash=False)  # the values of the rows that it is about
    harm: bool = False  # it never becomes normal by itself
    since: date | None = field(default=None, compare=False)  # the first day of a finding's run

    @property
    def message(self) -> str:
        from healthlib.model.wording.sentences import sentence  # which imports this module

        return sentence(self)

    def as_dict(self) -> dict[str, object]:
        """As JSON and frames give it."""
        return {name: getattr(self, name) for name in PUBLIC_FIELDS}

    @property
    def series_key(self) -> SeriesKey:
        segment = tuple(self.segment.items()) if self.segment else None
        return SeriesKey(self.check, self.column, self.metric, self.item, segment)

    @property
    def is_of_a_changed_day(self) -> bool:
        """It is about a past day whose rows have changed since, so its day is not when it began."""
        return "changed_days" in self.reason.facts

    @property
    def is_late(self) -> bool:
        """Its rows are awaited. There is nothing to accept, and it ends when they come."""
        return self.status is Status.ALERT and self.reason.code in (
            "late",
            "newest_row",
            "overdue",
            "age",
            "missing_shard",
        )

    @property
    def kind(self) -> CheckKind:
        return kind_of(self.check, self.metric)

    def renamed(self, rename: Rename) -> Self:
        return replace(self, table=rename(self.table), item=self.series_key.renamed(rename).item)


PUBLIC_FIELDS = tuple("message" if part.name == "reason" else part.name for part in fields(Verdict))


class LabelKind(StrEnum):
    INCIDENT = "incident"
    EXPECTED = "expected"
    NEW_NORMAL = "new_normal"


SIGNS = {LabelKind.INCIDENT: "⚑", LabelKind.EXPECTED: "✓", LabelKind.NEW_NORMAL: "↦"}


@dataclass(frozen=True)
class Label:
    """A user's word on one day of one table."""

    KIND: ClassVar[str] = "labels"
    key: ClassVar[str] = ""

    table: str
    day: date
    kind: LabelKind
    note: str = ""
    author: str = ""
    # What was open when it was made. A change may take days to roll out, and another fault may have begun since.
    through: date | None = None  # a new normal accepts the days up to this one too...
    unaccepted: tuple[SeriesKey, ...] = ()  # ...but not for these
    damage: tuple[str, ...] = ()  # the keys of the findings of damage that it accepts
    stopped: date | None = None  # the first of the days with no rows that it accepts
    made_at: datetime | None = field(default=None, compare=False)

    @property
    def last_day(self) -> date:
        return self.through or self.day

    def renamed(self, rename: Rename) -> "Label":
        unaccepted = tuple(series_key.renamed(rename) for series_key in self.unaccepted)
        return replace(self, table=rename(self.table), unaccepted=unaccepted)

    def accepts(self, series_key: SeriesKey, check: CheckKind) -> DayRange | None:
        """The days on which it says that a series is fine. A new normal moves no fixed limit."""
        if self.kind is LabelKind.INCIDENT or (self.kind is LabelKind.NEW_NORMAL and not check.can_be_accepted):
            return None
        # What is left open of a figure is left open for any check of it.
        is_left = any(series_key == left._replace(check=series_key.check) for left in self.unaccepted)
        return DayRange(self.day, self.day if is_left else self.last_day)
