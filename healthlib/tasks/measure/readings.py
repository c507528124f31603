"""Ask a source for freshness, for the results of custom queries, and for keys that have no parent."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime

from healthlib.config import Table
from healthlib.errors import contained
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile, Reading
from healthlib.profiling.freshness import FRESHNESS, asks_freshness
from healthlib.profiling.readings import reference_key, with_private, young_age
from healthlib.sources.base import Source
from healthlib.tasks.measure.freshness import read_freshness
from healthlib.tasks.measure.queries import read_query
from healthlib.tasks.measure.references import read_references


def take_readings(
    source: Source, stored: Sequence[Reading], days: DayRange | None, now: datetime, profiles: Sequence[DayProfile] = ()
) -> tuple[list[Reading], dict[str, str]]:
    """`stored` holds the table's readings of its usual window, and `days` is an explicit --from and --to.
    `profiles` are its latest days, which know the columns that are private by their values.

    A failure is a reading too, but those of healthlib's own are given apart, by check. Only a source that is out of
    reach raises.
    """
    table, readings, failures = source.table, list[Reading](), dict[str, str]()
    if asks_freshness(table, table.last_due_day(now)):
        with contained(failures, "freshness"):
            readings.append(read_freshness(source, now, stored))
    source.table = with_private(table, profiles)
    for check in table.checks:
        if check.sql:
            with contained(failures, check.title):
                readings += read_query(source, check, stored, days, now)
    with contained(failures, "references"):
        readings += read_references(source, stored, days, now)
    return readings, failures


def superseded(table: Table, stored: Iterable[Reading], new: Iterable[Reading]) -> list[Reading]:
    """A day keeps its latest reading of each check. A count of orphans changes with the parent, so it keeps more."""
    latest = {(reading.check, reading.day): reading for reading in new}
    references = {reference_key(table, parent) for parent in table.parents}
    firsts: dict[tuple[str, date], Reading] = {}
    replaced = []
    for old in stored:
        first = firsts.setdefault((old.check, old.day), old)
        if not (later := latest.get((old.check, old.day))):
            continue
        # The last at each young age stays, and so does the first of all. A day that is empty now replaces none.
        is_same_age = young_age(table, old) == young_age(table, later)
        is_only_look = old is first and young_age(table, old) is None
        if (
            old.check not in references
            or old.value is None
            or (is_same_age and later.value is not None and not is_only_look)
        ):
            replaced.append(old)
    return replaced


def say_the_same(stored: Iterable[Reading], new: Iterable[Reading]) -> bool:
    """Whether new readings only repeat the latest ones. Freshness aside, which changes with the clock."""
    latest = {(old.check, old.day): (old.value, old.exact, old.error) for old in stored}
    others = (reading for reading in new if not reading.check.startswith(FRESHNESS))
    return all(latest.get((x.check, x.day)) == (x.value, x.exact, x.error) for x in others)
