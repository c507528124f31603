"""What a day that is measured again keeps of the record that it replaces."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import takewhile

from healthlib.config import Table
from healthlib.days import DAY, DayRange
from healthlib.model import DayProfile


def carried_over(table: Table, new: DayProfile, old: DayProfile | None, is_latest: bool) -> DayProfile:
    if old is None or old.scope != new.scope:
        return new
    # A source shows only its present schema, whichever day is read. That says nothing of the earlier days.
    first, last = old.first_schema, new.schema if is_latest else old.schema
    schemas = None if first == last == new.schema else (first, last)
    return replace(new, first_look=old.first_look or _first_look(table, new, old), schemas=schemas)


def purged_days(profiles: Sequence[DayProfile], stored: Collection[date], recent: DayRange) -> set[date]:
    """Stored days that came back empty because the source keeps only its later ones. The history keeps them."""
    leading = [each.day for each in takewhile(lambda each: not each.row_count, profiles)]
    if len(leading) == len(profiles) <= len(recent):  # a few days, asked for by name, that are empty now
        return set()
    return {day for day in leading if day in stored and day < recent.first}


def _first_look(table: Table, new: DayProfile, old: DayProfile) -> DayProfile | None:
    """How the day looked when it was first due, if it has changed, so that the checks can learn how days ripen."""

    def counts(profile: DayProfile) -> object:  # sums of floats differ from one run to the next
        columns = ((c.name, c.min, c.max, c.values, c.metrics.get("null_count")) for c in profile.columns)
        return profile.row_count, *columns

    was_first = table.time_column and timedelta() <= old.measured_at - table.due_at(old.day) < DAY
    return old if was_first and counts(old) != counts(new) else None
