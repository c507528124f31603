"""A period that is late, or still awaited, in words. Whether it should have rows at all is the row count's matter."""

from datetime import date

from healthlib import phrases
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.whole_table.damage import LOST_ROWS
from healthlib.model.days import DAY, instant
from healthlib.model.reasons import Reason
from healthlib.model.series import AUTO, SeriesKey


def lateness(inputs: CheckInputs, day: date) -> Reason | None:
    """For a period with no rows. None if it was skipped or emptied: nothing says that those rows will still come."""
    table, loads = inputs.table, inputs.loads
    profile = inputs.panel.profiles[inputs.panel.position(day)]
    had_rows = profile and any(version.row_count for version in profile.versions)
    has_lost_rows = any(damage.metric == LOST_ROWS for damage in inputs.damage)
    if not table.time_column or table.until or inputs.due not in inputs.panel.days:
        return None
    if day not in loads.missing or had_rows or has_lost_rows:
        return None
    if inputs.state and any(inputs.state.today):  # later rows have passed it
        return None
    accepted = inputs.accepted(SeriesKey(AUTO, None, "row_count"))
    since = next(
        (each for each in loads.missing if each >= loads.first_expected and not accepted[inputs.panel.position(each)]),
        day,
    )
    first = table.step.title(since) if since < day else None
    reason = Reason.of("late", title=table.step.title(day), first=first)
    if table.due is not None or table.settle_days:
        return reason.adding(due=f"{table.due_at(day).astimezone(table.zone):%A %H:%M}")
    return reason.adding(habit=habit(inputs, min(since, day)))


def habit(inputs: CheckInputs, day: date) -> str | None:
    """Such as "Tuesday usually comes by Thursday 02:00". None until a load has been seen."""
    table, usual = inputs.table, inputs.loads.usual_time(day)
    if not usual or len(inputs.loads.loads) < 2:
        return None
    end, local = day + table.step, usual.astimezone(table.zone)
    subject = f"{day:%A}" if table.period == "day" else f"A {table.step.name}"
    if table.step.days > 7 or local.date() - end >= 6 * DAY:
        days = -((instant(end, table.zone) - usual) // DAY)
        return f"{subject} usually comes within {phrases.plural(days, 'day')} of its end"
    return f"{subject} usually comes by {local:%A %H:%M}"
