"""Which column may be taken for a table's key, by `add` and by `suggest`. Being unique is not enough: amounts are."""

from collections.abc import Mapping, Sequence
from statistics import median

from healthlib.config import Table, match_name
from healthlib.model.names import forms, nouns, words
from healthlib.model.profiles import Kind

KEY_ROWS = 50  # fewer rows can be unique by chance
ROSTER_ROWS = 10  # are enough where the rows are a full list, and no sample
CLEAN_DAYS = 20  # among this many, one bad day is a fault and no habit
RARE = 0.02

_ID_WORDS = {"id", "uuid", "guid", "key", "pk", "sk", "no", "nr", "number"}
_CODE_WORDS = {"sku", "ref", "reference"}  # which are more often another table's
_NATURAL_WORDS = {"code", "symbol", "ticker", "isin", "iso", "iata", "icao", "isbn", "ean", "gtin", "slug"}
_VERSION_WORDS = {"scd", "sk", "surrogate", "version", "row", "hash"}
_PEOPLE = {"customer", "user", "client", "account", "member", "visitor", "patient"}
_KINDS = {Kind.INTEGER, Kind.DECIMAL, Kind.TEXT, Kind.OPAQUE}


def subject(table: Table) -> str:
    """The name that says what its rows are."""
    return table.table.rpartition(".")[2] if table.table else table.name


def candidates(table: Table, columns: Mapping[str, Kind]) -> list[str]:
    """The table's own identifiers. Any other may refer to another table's rows, and tables lead with their key."""
    fitting = [name for name, kind in columns.items() if kind in _KINDS]
    if of_versions := [name for name in fitting if _is_scd_id(name)]:
        return of_versions[:1]  # a thing's own id comes again with its first change
    if table.versions:
        fitting = [name for name in fitting if not match_name(name, table.versions.of)]
    own = [name for name in fitting if is_own(table, name)]
    return own[:2] or [name for name in fitting if is_identifier(name) and name in list(columns)[:3]][:1]


def is_own(table: Table, name: str) -> bool:
    """`id`, or `order_id` in orders."""
    parts, noun = words(name), forms(nouns(subject(table))[-1:])
    is_reference = len(parts) == 2 and parts[0] in noun and parts[1] in {*_CODE_WORDS, "code"}
    return is_reference or _is_scd_id(name) or (is_identifier(name) and set(parts) <= _ID_WORDS | noun)


def holds(table: Table, name: str, counts: Sequence[tuple[int, int]], roster: bool) -> bool:
    """Whether the data bears a candidate out.

    `counts` has the rows of each day, and those whose value is empty or repeated. A `roster` lists everything once
    on each day: a table that is measured whole, or a snapshot.
    """
    if not counts:
        return False
    bad = sum(faults > 0 for _, faults in counts)
    if is_own(table, name):
        return are_rare(bad, len(counts))
    # Customers who have each come once so far will come again.
    may_return = not roster and bool(_PEOPLE.intersection(words(name)))
    return not bad and not may_return and median(rows for rows, _ in counts) >= (ROSTER_ROWS if roster else KEY_ROWS)


def are_rare(bad_days: int, days: int) -> bool:
    return bad_days <= max(days >= CLEAN_DAYS, RARE * days)


def is_of_a_version(name: str) -> bool:
    """Such as `dbt_scd_id` or `member_sk`, where `member_id` stays the same from one version to the next."""
    return not _VERSION_WORDS.isdisjoint(words(name))


def is_code(name: str) -> bool:
    """Such as `code`, `iso_code` or `Symbol`."""
    return not _NATURAL_WORDS.isdisjoint(words(name)[-1:])


def is_own_code(table: Table, name: str) -> bool:
    """`iso_code`, or `country_code` in countries. A `postal_code` is not a customer's own."""
    return is_code(name) and set(words(name)) <= _NATURAL_WORDS | forms(nouns(subject(table)))


def _is_scd_id(name: str) -> bool:
    return words(name)[-2:] == ["scd", "id"]


def is_identifier(name: str) -> bool:
    parts = words(name)
    return (
        bool(parts)
        and parts[-1] in _ID_WORDS | _CODE_WORDS
        and parts not in (["number"], ["no"])
        and "phone" not in parts
    )
