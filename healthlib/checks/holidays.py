"""Which days are holidays, by the code of a country or a region."""

from datetime import date
from functools import lru_cache

import numpy as np

from healthlib.checks.panel import Mask
from healthlib.config import Table
from healthlib.model.days import DayRange


def is_holiday(table: Table, day: date) -> bool:
    return bool(holidays_among(table.holidays, DayRange(day, day))[0])


@lru_cache(maxsize=256)
def holidays_among(code: str | None, days: DayRange) -> Mask:
    if not code:
        return np.zeros(len(days), bool)
    import holidays  # slow to import, and few tables set it

    country, _, region = code.partition("-")
    calendar = holidays.country_holidays(country, subdiv=region or None)
    return np.array([day in calendar for day in days])
