"""Read ISO times from a text column. A cast fails on the first bad value, so a pattern lets only real times through."""

from collections.abc import Callable
from dataclasses import replace
from zoneinfo import ZoneInfo

from healthlib.errors import QueryError
from healthlib.model.days import DAY, DayRange
from healthlib.model.profiles import Kind
from healthlib.sources.base import Column, Row
from healthlib.sources.dialect import name_of, text_of

SAMPLE_ROWS = 1000

_FOURTH = "0[48]|[2468][048]|[13579][26]"
_DAY = (
    "(?:[1-9][0-9]{3}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
    f"|(?:[1-9][0-9](?:{_FOURTH})|(?:[2468][048]|[13579][26])00)-02-29)"
)
_CLOCK = "[T ](?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.][0-9]{1,9})?)?"
_OFFSET = " ?(?:Z|UTC|[+-](?:0[0-9]|1[0-4])(?::?[0-5][0-9])?)"


def as_times(column: Column, table: str, zone: ZoneInfo, run: Callable[[str], list[Row]]) -> Column:
    """A time with no offset is one of the table's zone. Any other text is no time."""
    value = column.sql
    local, zoned, dated = (f"{value} ~ '^ *{_DAY}{rest} *$'" for rest in (f"(?:{_CLOCK})?", _CLOCK + _OFFSET, ""))
    [(filled, readable, dates)] = run(
        f"SELECT COUNT(*), COUNT(*) FILTER (WHERE readable), COUNT(*) FILTER (WHERE dated) FROM (SELECT {local} OR "
        f"{zoned} AS readable, {dated} AS dated FROM {table} WHERE btrim({value}) <> '' LIMIT {SAMPLE_ROWS}) AS sample"
    )
    if filled and readable * 2 <= filled:
        raise QueryError(
            f"Most of '{column.name}' is text that is no ISO time, such as 2026-03-02 or 2026-03-02T13:18:00Z. "
            "Convert it in a view, or choose another column."
        )
    if filled and dates == readable:
        return replace(column, kind=Kind.DATE, sql=f"(CASE WHEN {local} OR {zoned} THEN CAST({value} AS DATE) END)")
    sql = (
        f"(CASE WHEN {zoned} THEN CAST({value} AS TIMESTAMPTZ) "
        f"WHEN {local} THEN CAST({value} AS TIMESTAMP) AT TIME ZONE {text_of(zone.key)} END)"
    )
    return replace(column, kind=Kind.INSTANT, sql=sql)


def near(column: Column, days: DayRange) -> str:
    """ISO times sort as text, give or take their offsets. That spares reading the others, and can use an index."""
    text = f"CAST({name_of(column.name)} AS TEXT)"
    first, end = days.first - 2 * DAY, days.last + 3 * DAY
    return f"({text} >= '{first}' AND {text} < '{end}' OR {text} < '0' OR {text} IS NULL)"
