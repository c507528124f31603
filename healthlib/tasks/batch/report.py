"""What `check` says of a batch."""

from dataclasses import dataclass, field
from datetime import date

from healthlib import phrases
from healthlib.model.verdicts import Status, Verdict

SHOWN = 20


@dataclass(frozen=True)
class BatchReport:
    """It is true if the batch may be published."""

    table: str
    rows: int
    days: list[date] = field(default_factory=list)  # that were judged
    partial_days: list[date] = field(default_factory=list)  # that did not have to be whole
    findings: list[Verdict] = field(default_factory=list)
    errors: list[Verdict] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # how it was taken, and what was not judged
    is_learning: bool = False  # there was too little to judge it by

    @property
    def status(self) -> Status:
        if self.errors:
            return Status.ERROR
        if any(not finding.warn_only for finding in self.findings):
            return Status.ALERT
        return Status.LEARNING if self.is_learning else Status.OK

    @property
    def exit_code(self) -> int:
        return {Status.OK: 0, Status.ALERT: 1}.get(self.status, 2)

    def __bool__(self) -> bool:
        return self.status is Status.OK

    def __str__(self) -> str:
        title = f"{self.status.upper()}: {phrases.plural(self.rows, 'row')} for {self.table}"
        if ends := sorted({*self.days[:1], *self.days[-1:]}):
            title += f", {' to '.join(map(str, ends))}"
        verdicts = [*self.errors, *self.findings]
        lines = [self._line(verdict) for verdict in verdicts[:SHOWN]]
        if len(verdicts) > SHOWN:
            lines.append(f"  and {len(verdicts) - SHOWN} more")
        return "\n".join([title, *lines, *self.notes])

    def _line(self, verdict: Verdict) -> str:
        day = f"{verdict.day}: " if len(self.days) > 1 and not verdict.kind.is_of_the_past else ""
        return f"- {day}{verdict.message}{' [warning]' if verdict.warn_only else ''}"
