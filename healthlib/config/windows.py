"""How far back verdicts look, and so how many days have to be measured."""

from healthlib.config.resolved import Table
from healthlib.model.days import PERIODS, Period

WEEKS = 9  # enough to hold two earlier month ends
WINDOW = 7 * WEEKS
LEVEL_DAYS = 13  # the recent level is their median, so a lasting change that is no harm is a finding for a week
LOOKBACK = WINDOW + LEVEL_DAYS  # some series, such as the share of new values, look back themselves
LEARNING_DAYS = 14
LEARNING_PERIODS = {name: 8 if Period(name).days < 28 else 6 for name in PERIODS} | {"day": LEARNING_DAYS}
NEW_COLUMN_DAYS = 7  # a column that was empty this long before a baseline began is taken not to have existed
JUDGED_DAYS = 90  # by `add`, a first run, and a run after the settings have changed


def warm_up(table: Table) -> int:
    """How many earlier days a verdict can depend on."""
    return max([LOOKBACK, *(check.jump.days + NEW_COLUMN_DAYS for check in table.checks if check.jump)])
