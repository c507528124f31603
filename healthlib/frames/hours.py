"""Today's rows so far, beside the usual day's."""

from datetime import date

import numpy as np
import pandas as pd

from healthlib.checks.inputs import CheckInputs
from healthlib.model.days import DAY, local_day

WEEKS = 4


def today(inputs: CheckInputs) -> tuple[date, pd.DataFrame] | None:
    """A row for each hour: its rows as the last run saw them, and those of the same weekday. None without hours."""
    if not (state := inputs.state) or not any(state.today):
        return None
    day = local_day(state.profiled_at, inputs.table.zone)
    weekdays = {day - DAY * 7 * weeks for weeks in range(1, WEEKS + 1)}
    earlier = [each.hours for each in inputs.panel.profiles if each and each.hours and each.day in weekdays]
    if not earlier:
        return None
    rows = [*state.today, *[np.nan] * (24 - len(state.today))]
    usual = {"low": np.min(earlier, axis=0), "usual": np.median(earlier, axis=0), "high": np.max(earlier, axis=0)}
    return day, pd.DataFrame({"hour": range(24), "value": rows, **usual})
