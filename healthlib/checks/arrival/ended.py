"""A table whose rows have stopped, where a new normal accepts that. It has ended until rows come again."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby

from healthlib.checks.inputs import CheckInputs
from healthlib.model.days import DayRange
from healthlib.model.series import AUTO, SeriesKey
from healthlib.model.verdicts import Label, LabelKind

ROWS = SeriesKey(AUTO, None, "row_count")


@dataclass(frozen=True)
class End:
    days: DayRange  # from the one that was accepted
    since: date  # the first with no rows

    @property
    def sentence(self) -> str:
        return f"It has ended: no rows since {self.days.period.title(self.since)}, which a label accepts."


def ends(inputs: CheckInputs) -> list[End]:
    labels = [label for label in inputs.labels if label.kind is LabelKind.NEW_NORMAL]
    if not labels or not inputs.table.time_column:
        return []
    days, rows, found = inputs.panel.days, inputs.panel.rows, []
    lag = 7 if inputs.table.period == "day" else 1
    for is_empty, same in groupby(range(len(rows)), lambda position: not rows[position] > 0):
        run = [position for position in same if rows[position] == 0]
        if not (is_empty and run):
            continue
        since, last = days.at(run[0]), days.at(run[-1])
        is_old = run[0] < lag < len(run) and inputs.born[0]  # the days in hand do not show what was usual before it
        label = _last_word(inputs, labels, last) if is_old else None
        if label := label or next((each for each in labels if _accepts(each, inputs, run, lag)), None):
            found.append(
                End(DayRange(max(since, label.day), last, days.period), min(since, label.stopped or label.day))
            )
    return found


def _accepts(label: Label, inputs: CheckInputs, run: Sequence[int], lag: int) -> bool:
    """It was made on a finding of these empty days, or on one that was known to be empty and whose like had rows.

    So a new normal that was marked ahead, as for a rise in prices, accepts no load that fails on its day.
    """
    panel = inputs.panel
    if label.stopped:
        return label.day <= panel.days.at(run[-1]) and panel.days.at(run[0]) <= label.last_day
    if label.day not in panel.days or (position := panel.position(label.day)) not in run:
        return False
    profile, like = panel.profiles[position], run[0] - lag + (position - run[0]) % lag
    was_known = not label.made_at or bool(
        profile and profile.versions[0].since < label.made_at and label.day <= inputs.table.last_due_day(label.made_at)
    )
    return was_known and like >= 0 and bool(panel.rows[like] > 0)


def _last_word(inputs: CheckInputs, labels: Sequence[Label], last: date) -> Label | None:
    """The latest label, unless the rows have gone wrong since: then it was about something else."""
    earlier = [label for label in labels if label.day <= last]
    latest = max(earlier, key=lambda label: (bool(label.stopped), label.day), default=None)
    began = (finding.since or finding.day for finding in inputs.open_findings if finding.series_key == ROWS)
    return latest if latest and all(latest.stopped and day <= latest.day for day in began) else None


def end_on(inputs: CheckInputs, day: date) -> End | None:
    return next((end for end in ends(inputs) if day in end.days), None)
