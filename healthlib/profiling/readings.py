"""What the readings of custom queries and of references are called, and which of them may be taken."""

from collections.abc import Iterable

from healthlib.config import Check, Table, fingerprint, fold
from healthlib.config.resolved import Parent
from healthlib.config.values import ANY_ROWS
from healthlib.model.profiles import DayProfile, Reading
from healthlib.privacy.figures import BY_VALUES, MARK
from healthlib.profiling.privacy import policy_of

MAX_COUNTED_ROWS = 1000  # "any rows" fetches no more than this


def counts_rows(check: Check) -> bool:
    return check.alert_if is not None and check.alert_if.text == ANY_ROWS


def query_key(table: Table, check: Check) -> str:
    """Names what a query reads. Its limit is no part of it, so stored values are judged again when that changes."""
    return fingerprint(table.definition, check.sql, check.column, counts_rows(check))


def private_columns(table: Table, profiles: Iterable[DayProfile | None]) -> set[str]:
    """Those that only their values have shown to be private."""
    marked = {each.name for day in profiles if day for each in day.columns if each.metrics.get(MARK) == BY_VALUES}
    return {name for name in marked if not policy_of(table).keeps(name)}


def with_private(table: Table, profiles: Iterable[DayProfile | None]) -> Table:
    """The table, as if its settings listed those too."""
    return table.model_copy(update={"private": (*table.private, *private_columns(table, profiles))})


def refusal(column: str) -> str:
    return (
        f"The query returns a figure of {column}, which is private. Count the rows that are wrong instead, "
        "or give the check a table that has the column in keep_values."
    )


def reference_key(table: Table, parent: Parent) -> str:
    """The parent's name is no part of it, so that a parent that is renamed or replaced meets the same baseline."""
    return fingerprint(table.definition, "references", fold(parent.column), fold(parent.key))


def attempt_key(reference: str) -> str:
    """Of the reading that says how the latest attempt to count went."""
    return f"{reference} attempt"


def young_age(table: Table, reading: Reading) -> int | None:
    """Its day's age, if that was one of the days that every run counts again."""
    age = table.age(reading.day, reading.at)
    return age if 0 <= age < table.recent_days else None
