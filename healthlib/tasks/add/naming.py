"""What names say: which column gives a row its day, and whether a table's rows are things or events."""

import re

from healthlib.checks.tuning.keys import subject
from healthlib.config import Table
from healthlib.model.names import forms, nouns, words
from healthlib.model.profiles import NUMBERS, TIMES, Kind
from healthlib.sources.base import Relation

SNAPSHOT, ARRIVAL, OWN, PLAIN, OTHER = range(5)  # how well a name fits a time column, the best first

_DAY_WORDS = {"date", "datetime", "timestamp", "at", "epoch", "yyyymmdd", "datum", "fecha"}
_TIME_WORDS = _DAY_WORDS | {"day", "dt", "ds", "time", "ts", "on", "utc", "ms", "key"}
_SERIALS = {"id", "no", "nr", "number", "code", "ref", "version"}
_ARRIVAL_WORDS = {"created", "create", "creation", "inserted", "event", "occurred", "partition", "placed", "recorded"}
_SNAPSHOT = re.compile(r"(^| )(snapshot|snap|as ?of)( |$)")
# These move after a row is written, or tell of something other than its arrival.
_OTHER_TIME = re.compile(
    r"updat|modif|delet|chang|birth|^dob$|^born$|expir|^due$|^valid|^end|^until$|^last$|^next$|cancel|^clos|ship|deliver"
)
_PERIODS = {  # the shortest first, as year_month holds months
    "fortnight": {"fortnight", "fortnightly", "biweekly"},
    "week": {"week", "weekly", "wk", "woche", "yearweek", "isoweek"},
    "month": {"month", "monthly", "mth", "yyyymm", "monat", "yearmonth"},
    "quarter": {"quarter", "quarterly", "qtr", "quartal", "yearquarter"},
    "year": {"year", "yearly", "annual", "yr", "yyyy", "fy", "jahr"},
}
_RATES = {"fortnightly", "biweekly", "weekly", "monthly", "quarterly", "yearly", "annual"}  # as in monthly_sales
_ANY_PERIOD = {"period", "periode", "periodo", "zeitraum"}
_PERIOD_NOUNS = _ANY_PERIOD.union(*_PERIODS.values()) - _RATES
_OF_A_PERIOD = words(
    "fiscal financial calendar iso tax accounting report reporting reference ref pay start starting beginning "
    "commencing end ending ended of id code label name number no"
)
_THINGS = words(
    "account address advertiser agent airport article asset author branch brand campaign carrier catalog catalogue "
    "category channel city client company contact country course currency customer department device doctor driver "
    "employee facility hotel location lookup machine mapping member merchant office organisation organization partner "
    "patient people person plan product profile property provider region restaurant school seller shop site "
    "sku staff store student subscriber supplier team tenant user vehicle vendor warehouse workspace"
)
_EVENTS = words(
    "activity alert appointment audit booking call case change charge claim click comment complaint delivery donation "
    "entry error event history incident invoice issue job line log login measurement message order outage payment "
    "post purchase reading refund registration request response return review run sale session shipment signup "
    "ticket transaction transfer trip view visit"
)
_LABELS = {"name", "email", "address", "sku", "city", "phone"}
_MEASURES = {"amount", "quantity", "qty", "total", "duration", "severity", "resolved", "closed"}


def time_rank(name: str, table: Table) -> int:
    """`snapshot_date`; `created_at`; `date`, or `order_date` of orders; any other; and last `updated_at`."""
    if _SNAPSHOT.search(" ".join(words(name))):
        return SNAPSHOT
    own = set(words(name)) - _TIME_WORDS
    if own and own <= _ARRIVAL_WORDS:
        return ARRIVAL
    if own <= forms(nouns(subject(table))) | _ARRIVAL_WORDS:
        return OWN
    return OTHER if any(map(_OTHER_TIME.search, own)) else PLAIN


def typed_times(relation: Relation) -> list[str]:
    """A text file's dates stay text while their order is unclear, and are asked about once chosen."""
    return [c.name for c in relation.columns if c.kind in TIMES or (c.kind is Kind.TEXT and c.type == "time")]


def named_like_times(relation: Relation, table: Table) -> list[str]:
    """Text and whole numbers that may hold times, the likeliest first."""
    telling = _TIME_WORDS - {"key", "on", "ms"} | {"created"}
    ranks = {name: time_rank(name, table) for name in untyped(relation) if telling.intersection(words(name))}
    # A response_time of 45000 is no spreadsheet's day number.
    dated = [name for name, rank in ranks.items() if rank < PLAIN or (rank == PLAIN and _DAY_WORDS & set(words(name)))]
    # Whatever the language of its name, 20260310 is a date, unless it is a serial number.
    spelt = [name for name in relation.like_dates if name not in dated and not _SERIALS.intersection(words(name))]
    return sorted(dated, key=ranks.__getitem__) + [name for name in spelt if time_rank(name, table) < OTHER]


def untyped(relation: Relation) -> list[str]:
    return [column.name for column in relation.columns if column.kind in (Kind.TEXT, *NUMBERS)]


def period_in(name: str) -> str | None:
    return next((period for period, signs in _PERIODS.items() if signs.intersection(words(name))), None)


def names_a_period(column: str) -> bool:
    return bool(period_in(column)) or not _ANY_PERIOD.isdisjoint(words(column))


def is_own_period(column: str, table: Table) -> bool:
    """Such as `quarter` or `fiscal_year`, and not `birth_year`, `trial_period` or `monthly_fee`."""
    parts = words(column)
    if _PERIOD_NOUNS.isdisjoint(parts):
        return False
    rest = set(parts) - _PERIOD_NOUNS - _TIME_WORDS - set(_OF_A_PERIOD)
    # In a table of sales, sales_month is a time and month_sales is not.
    return parts[-1] not in rest and rest <= forms(nouns(subject(table)))


def is_last_day(column: str, table: Table) -> bool | None:
    """Whether a column dates a period by its last day, if its name tells. A snapshot is complete on its own day."""
    parts = set(words(column))
    if parts & {"start", "starting", "begin", "beginning", "commencing", "first", "from"}:
        return False
    is_end = parts & {"end", "ending", "ended", "last", "to", "through"}
    return True if is_end or time_rank(column, table) == SNAPSHOT else None


def is_dimension(table: Table) -> bool:
    return not {"dim", "dimension"}.isdisjoint(words(subject(table)))


def holds_events(table: Table) -> bool:
    name = subject(table)
    is_fact = not {"fct", "fact"}.isdisjoint(words(name))
    return not is_dimension(table) and (is_fact or not forms(nouns(name)[-1:]).isdisjoint(_EVENTS))


def names_things(name: str) -> bool:
    """Such as customers, or customer_id."""
    return not forms([word for word in nouns(name) if word not in ("id", "key")][-1:]).isdisjoint(_THINGS)


def describes_things(relation: Relation) -> bool:
    """Things have names, are added to a list or are kept up to date, and events have amounts."""
    parts = {word for column in relation.columns for word in words(column.name)}
    is_listed = "added" in parts and not parts.isdisjoint(["title", "label", "description"])
    return (is_listed or bool(parts & {*_LABELS, "updated", "modified"})) and not parts & _MEASURES
