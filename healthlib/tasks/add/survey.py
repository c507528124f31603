"""Look at a table that is new to healthlib: its time column, the day that its data ends, and its likely key."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from statistics import median

from healthlib.config import Table
from healthlib.errors import ConfigError, QueryError
from healthlib.model.days import DAY, DayRange, local_day
from healthlib.model.profiles import TIMES, Kind
from healthlib.profiling.day_sql import day_number, rows_of
from healthlib.sources.base import Column, Relation, Source

ENDED_AFTER_DAYS = 30  # a shorter silence is a load that has stopped, which is a finding
SEARCHED_DAYS = (ENDED_AFTER_DAYS + 5, 400, 4000, 45_000)  # a wider search is made only if the last found too little
KEY_DAYS, METERED_KEY_DAYS = 60, 7
KEY_ROWS = 50  # fewer rows can be unique by chance

_DAY_WORDS = {"date", "datetime", "timestamp", "at", "epoch", "yyyymmdd", "datum", "fecha"}
_TIME_WORDS = _DAY_WORDS | {"day", "dt", "ds", "time", "ts", "on", "utc", "ms", "key"}
_STAGE_WORDS = {"raw", "stg", "staging", "export", "daily", "clean", "final", "copy", "new", "old", "table", "data"}
_ARRIVAL_WORDS = {"created", "create", "creation", "inserted", "event", "occurred", "partition", "placed", "recorded"}
# These move after a row is written, or tell of something other than its arrival.
_OTHER_TIME = re.compile(
    r"updat|modif|delet|chang|birth|^dob$|^born$|expir|^due$|^valid|^end|^until$|^last$|^next$|cancel|^clos|ship|deliver"
)
_ID_WORDS = {"id", "uuid", "guid", "key", "pk", "no", "nr", "number"}
_KEY_KINDS = {Kind.INTEGER, Kind.DECIMAL, Kind.TEXT, Kind.OPAQUE}


@dataclass(frozen=True)
class Extent:
    """Where a table's rows end."""

    last_day: date  # rows dated after today, and strays long after the rest, do not count
    ended: bool


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def time_candidates(relation: Relation, table: Table) -> list[str]:
    """The columns that best fit as the time column. Of several, none is the clear choice."""
    if relation.partition:
        return [relation.partition]
    # A text file's dates stay text while their order is unclear, and are asked about once chosen.
    typed = [c for c in relation.columns if c.kind in TIMES or (c.kind is Kind.TEXT and c.type == "time")]
    ranks = {column.name: _time_rank(column.name, table) for column in typed}
    best = min(ranks.values(), default=None)
    if best == 3:
        raise ConfigError(
            f"No column plainly says when a row arrived. Pass --time-column with one of: {', '.join(ranks)}. "
            "Or pass --whole to measure all rows once a day."
        )
    return [name for name, rank in ranks.items() if rank == best]


def named_like_times(relation: Relation, table: Table) -> list[str]:
    """Text and whole numbers that may hold times, the likeliest first."""
    ranks = {
        column.name: _time_rank(column.name, table)
        for column in relation.columns
        if column.kind in (Kind.TEXT, Kind.INTEGER, Kind.FLOAT)
        and (_TIME_WORDS - {"key", "on", "ms"} | {"created"}) & set(words(column.name))
    }
    # A response_time of 45000 is no spreadsheet's day number.
    dated = [name for name, rank in ranks.items() if rank < 2 or (rank == 2 and _DAY_WORDS & set(words(name)))]
    return sorted(dated, key=ranks.__getitem__)


def find_extent(source: Source, relation: Relation, now: datetime) -> Extent | None:
    """None if no row lies on a day that is over."""
    yesterday = source.table.last_whole_day(now)
    rows: dict[date, int] = {}
    end = yesterday
    # Without partitions, every search is billed for the whole column.
    for count in SEARCHED_DAYS[-1:] if source.metered and not relation.partition else SEARCHED_DAYS:
        days = DayRange(yesterday - DAY * count, end)
        rows |= _rows_by_day(source, relation, days)
        if len(_without_strays(rows)) >= 3 and sum(rows.values()) >= 30:
            break
        end = days.first - DAY
    if not (filled := _without_strays(rows)):
        return None
    ended = (yesterday - filled[-1]).days > max(ENDED_AFTER_DAYS, 3 * _usual_gap(filled))
    return Extent(filled[-1], ended)


def find_key(source: Source, relation: Relation, last_day: date) -> str | None:
    """A column that is named like an identifier and acts like one. Being unique is not enough: amounts often are."""
    table = source.table
    named = [c for c in relation.columns if c.kind in _KEY_KINDS and not c.nested and _is_identifier(c.name)]
    own = [column for column in named if set(words(column.name)) <= _ID_WORDS | _forms(_nouns(table)[-1:])]
    days = DayRange.ending(last_day, METERED_KEY_DAYS if source.metered else KEY_DAYS)
    try:
        for column in own[:2]:
            # Duplicates on a rare day are what the check is for. On most days, they show that it is no key.
            clean = [rows == distinct for rows, distinct in _distinct(source, relation, column, days, by_day=True)]
            if clean and sum(clean) >= 0.95 * len(clean):
                return column.name
        # Any other may refer to another table's rows. Tables lead with their own key, and it never comes back.
        if named and not own and named[0] in relation.columns[:3]:
            counts = _distinct(source, relation, named[0], days, by_day=False)
            if any(rows == distinct >= KEY_ROWS for rows, distinct in counts) and not _is_person(named[0].name):
                return named[0].name
    except QueryError:
        return None  # the backfill reports a column that cannot be read
    return None


def _nouns(table: Table) -> list[str]:
    """The words of the table's name. The last says what a row is: a visit, in customer_visits_raw."""
    name = table.table.rpartition(".")[2] if table.table else table.name
    return [word for word in words(name) if word not in _STAGE_WORDS and not re.search(r"\d", word)]


def _forms(nouns: list[str]) -> set[str]:
    """With the singular, and the verb of ordered_at."""
    singular = {re.sub(ending, new, noun) for noun in nouns for ending, new in (("s$", ""), ("es$", ""), ("ies$", "y"))}
    return {*nouns, *singular, *(f"{noun}ed" for noun in singular)}


def _time_rank(name: str, table: Table) -> int:
    """0 for `created_at`, 1 for `date` and for `order_date` of orders, 3 for `updated_at`, and else 2."""
    own = set(words(name)) - _TIME_WORDS
    if own and own <= _ARRIVAL_WORDS:
        return 0
    if own <= _forms(_nouns(table)) | _ARRIVAL_WORDS:
        return 1
    return 3 if any(map(_OTHER_TIME.search, own)) else 2


def _is_identifier(name: str) -> bool:
    parts = words(name)
    return bool(parts) and parts[-1] in _ID_WORDS and parts not in (["number"], ["no"]) and "phone" not in parts


def _is_person(name: str) -> bool:
    """Customers who have each come once so far will come again."""
    return bool({"customer", "user", "client", "account", "member", "visitor", "patient"}.intersection(words(name)))


def _rows_by_day(source: Source, relation: Relation, days: DayRange) -> dict[date, int]:
    """Rows are grouped by UTC day, which needs no list of clock changes, and filed under the last one's local day."""
    assert relation.time
    dialect, zone = source.dialect, source.table.zone
    seconds = dialect.epoch[relation.time.kind].format(relation.time.sql)
    found = source.run(
        f"SELECT MAX(s), COUNT(*) FROM (SELECT {seconds} AS s, FLOOR({seconds} / 86400) AS d FROM {relation.sql} "
        f"WHERE {rows_of(relation, days, zone, dialect)}) AS timed GROUP BY d"
    )
    rows: dict[date, int] = {}
    for latest, count in found:
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=float(latest))
        day = local_day(moment, zone) if relation.time.kind is Kind.INSTANT else moment.date()
        rows[day] = rows.get(day, 0) + int(count)
    return rows


def _usual_gap(days: list[date]) -> float:
    return median([(later - earlier).days for earlier, later in pairwise(days)] or [1])


def _without_strays(rows: dict[date, int]) -> list[date]:
    """The days with rows, less those at the end that hold a few rows long after the rest: mistyped years."""
    days = sorted(rows)
    long_gap, few = max(ENDED_AFTER_DAYS, 5 * _usual_gap(days)), max(2, sum(rows.values()) / 1000)
    kept, trailing = len(days), 0
    for position in range(len(days) - 1, 0, -1):
        trailing += rows[days[position]]
        if trailing > few or trailing * 2 >= sum(rows.values()):
            break
        if (days[position] - days[position - 1]).days > long_gap:
            kept = position
    return days[:kept]


def _distinct(
    source: Source, relation: Relation, column: Column, days: DayRange, by_day: bool
) -> list[tuple[int, int]]:
    """Rows, and distinct values that are not empty."""
    dialect, zone = source.dialect, source.table.zone
    value = f"NULLIF({column.sql}, {dialect.string('')})" if column.kind is Kind.TEXT else column.sql
    day = day_number(relation.time, days, zone, dialect) if by_day and relation.time else "0"
    found = source.run(
        f"SELECT COUNT(*), COUNT(DISTINCT v) FROM (SELECT {day} AS d, {value} AS v FROM {relation.sql} "
        f"WHERE {rows_of(relation, days, zone, dialect)}) AS keyed GROUP BY d"
    )
    return [(int(rows), int(distinct)) for rows, distinct in found]
