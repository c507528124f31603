"""A table whose rows have stopped, where a new normal accepts that. It has ended until rows come again."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby

from healthlib.checks.inputs import CheckInputs
from healthlib.model.days import DayRange
from healthlib.model.verdicts import Label, LabelKind


@dataclass(frozen=True)
class End:
    days: DayRange  # from the one that was accepted
    since: date  # the first with no rows, as far back as the days in hand go

    @property
    def sentence(self) -> str:
        return f"It has ended: no rows since {self.days.period.title(self.since)}, which a label accepts."


def ends(inputs: CheckInputs) -> list[End]:
    """A new normal on a weekday that had no rows before either accepts nothing of the kind."""
    labels = [label for label in inputs.labels if label.kind is LabelKind.NEW_NORMAL]
    if not labels or not inputs.table.time_column:
        return []
    days, rows, found = inputs.panel.days, inputs.panel.rows, []
    lag = 7 if inputs.table.period == "day" else 1
    accepted = inputs.panel.mask(DayRange(label.day, label.last_day) for label in labels)
    for is_empty, same in groupby(range(len(rows)), lambda position: not rows[position] > 0):
        run = [position for position in same if rows[position] == 0]
        if not (is_empty and run):
            continue
        since, last = days.at(run[0]), days.at(run[-1])
        is_old = run[0] < lag < len(run) and inputs.born[0]  # the days in hand do not show what was usual before it
        if is_old and (earlier := _last_word(inputs, labels, days.at(lag))):
            found.append(End(DayRange(max(since, earlier), last, days.period), min(since, earlier)))
            continue
        like_days = ((position, run[0] - lag + (position - run[0]) % lag) for position in run if accepted[position])
        if missed := [position for position, like in like_days if like >= 0 and rows[like] > 0]:
            found.append(End(DayRange(days.at(missed[0]), last, days.period), since))
    return found


def _last_word(inputs: CheckInputs, labels: Sequence[Label], before: date) -> date | None:
    """The day of the latest earlier label, unless the rows have gone wrong since: then it was about something else."""
    latest = max((label.day for label in labels if label.day < before), default=None)
    began = (finding.since or finding.day for finding in inputs.open_findings if finding.metric == "row_count")
    return latest if latest and all(day <= latest for day in began) else None


def end_on(inputs: CheckInputs, day: date) -> End | None:
    return next((end for end in ends(inputs) if day in end.days), None)
