"""Know a slowly changing dimension: names say when a row is valid, and the rows say what they are versions of."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from healthlib import phrases
from healthlib.checks.tuning import keys
from healthlib.config import Table
from healthlib.config.settings import Versions
from healthlib.errors import QueryError
from healthlib.model.names import words
from healthlib.model.profiles import TIMES, Kind
from healthlib.profiling.privacy import policy_of
from healthlib.profiling.versions import VersionCounts, VersionsQuery
from healthlib.sources.base import Column, Relation, Source
from healthlib.tasks.add import naming

TRIED = 4  # of the leading columns
NEW = 0.9  # of the rows are current in a table where nothing has changed yet

# These are matched with a name's words, in small letters and with spaces between them.
_START = re.compile(r"(from|start|begin|since|\bvon|\bab)\b|^(row |record )?(effective|eff) (date|dt|at|ts|on)$")
_END = re.compile(r"(\b|valid|effective)(to|end|until|till|thru|through|bis|expir\w+|exp)\b")
_VALIDITY = re.compile(r"valid|effective|g(ü|ue)ltig|\b(eff|scd|row|record|version|sys|dwh?|fivetran)\b")
_FLAG = re.compile(r"(\w+ )?(current|curr|latest)( (row|record|version))?( (flag|flg|ind|indicator|yn))?")
_FLAG_WORDS = {"is", "flag", "flg", "ind", "indicator", "yn"}
_HISTORY_WORDS = {"dim", "dimension", "scd", "scd2", "history", "hist", "snapshot", "versions"}


class Validity(NamedTuple):
    start: str | None
    end: str | None
    current: str | None


def validity_of(relation: Relation, table: Table) -> Validity | None:
    """A trip has a start and an end too, so such plain names need a flag, or a table that is named for history."""
    columns = [column for column in relation.columns if not column.nested]
    flag = next((column.name for column in columns if _is_flag(column)), None)
    start = _likeliest([column for column in columns if column.kind in TIMES], _START)
    # A file's column has no type until it has a value.
    end = _likeliest(sorted(columns, key=lambda column: column.kind not in TIMES), _END)
    if naming.holds_events(table) and not _keeps_history(table, start):  # a coupon is valid for a while too
        return None
    if start and end and start != end:
        is_plain = not _VALIDITY.search(_spaced(start))
        if flag or not is_plain or _keeps_history(table, start):
            return Validity(start, end, flag)
    return Validity(None, None, flag) if flag else None


def find(source: Source, relation: Relation, validity: Validity) -> Versions | None:
    """The columns under which most rows follow an earlier one, and hardly any thing has a fault."""
    fitting: dict[Versions, tuple[int, int]] = {}
    for versions, counts in _tried(source, relation, validity):
        later_rows = counts.rows - counts.things
        successors = counts.successors if versions.end else later_rows
        faults = max(counts.duplicate_current, counts.overlapping_versions if versions.end else 0)
        has_history = counts.current_rows > 0 and 0 < later_rows <= 2 * successors
        # Until a thing has changed, a customer's one contract looks like the first version of a customer.
        is_plain = _keeps_history(source.table, validity.start) or keys.is_own(source.table, versions.of[0])
        is_new = is_plain and counts.current_rows >= NEW * counts.rows
        if (has_history or is_new) and faults <= keys.RARE * counts.things:
            fitting[versions] = successors, -faults
            if not faults and (has_history or counts.current_rows == counts.rows):
                break
    return max(fitting, key=fitting.__getitem__, default=None)


def described(versions: Versions) -> str:
    span = f", from {versions.start} to {versions.end}" if versions.end else ""
    faults = "Two current rows of one, or versions that overlap," if versions.end else "Two current rows of one"
    return f"Versions: each {phrases.joined(versions.of)} has a row for each version{span}. {faults} will alert."


def _tried(source: Source, relation: Relation, validity: Validity) -> Iterator[tuple[Versions, VersionCounts]]:
    """Each leading column by itself, and then with those before it that do not tell all rows apart."""
    repeating: list[str] = []
    for name in _leading(relation, source.table, validity)[:TRIED]:
        for of in dict.fromkeys([(name,), (*repeating, name)]):
            versions = Versions(of=of, **validity._asdict())
            if not (counts := _counted(source, relation, versions)):
                return
            yield versions, counts
            if counts.things == counts.rows:
                break
        else:
            repeating.append(name)


def _counted(source: Source, relation: Relation, versions: Versions) -> VersionCounts | None:
    """None if that is too dear, or an end of the span holds something else than times."""
    query = VersionsQuery.of(versions, relation, source.table, source.dialect)
    assert query
    try:
        for column in query.untimed:
            if source.run_cheaply(f"SELECT COUNT({column.sql}) FROM {relation.sql}") != [(0,)]:
                return None
        rows = source.run_cheaply(query.sql)
    except QueryError:
        return None  # the backfill reports a column that cannot be read
    return query.read(rows) if rows else None


def _leading(relation: Relation, table: Table, validity: Validity) -> list[str]:
    """Identifiers and then other text. Any other comes before a bare `id`, which may number the versions."""
    identifiers, texts = [], []
    for column in relation.columns:
        name = column.name
        if name in validity or column.nested or column.kind is Kind.OTHER or keys.is_of_a_version(name):
            continue
        if keys.is_identifier(name) or keys.is_code(name):
            identifiers.append(name)
        elif column.kind is Kind.TEXT and not policy_of(table).hides(name, column.kind):
            texts.append(name)
    bare = [name for name in identifiers if words(name) == ["id"]]
    others = [name for name in identifiers if name not in bare][: TRIED - 1]
    own = [name for name in identifiers if keys.is_own(table, name) and words(name)[1:] not in ([], ["key"])]
    first = [name for name in texts if name == relation.columns[0].name]
    return list(dict.fromkeys([*own, *first, *others, *bare, *texts]))


def _keeps_history(table: Table, start: str | None) -> bool:
    """By its name, or by the columns of the tool that writes it."""
    return not _HISTORY_WORDS.isdisjoint(words(keys.subject(table))) or (start or "").lower().startswith(("dbt_", "_"))


def _is_flag(column: Column) -> bool:
    """A number that is called `current` may be in amperes."""
    is_plain = column.kind is Kind.BOOLEAN or bool(_FLAG_WORDS.intersection(words(column.name)))
    return is_plain and bool(_FLAG.fullmatch(_spaced(column.name)))


def _likeliest(columns: list[Column], pattern: re.Pattern[str]) -> str | None:
    """`dbt_valid_to` before `valid_to`, and that before `contract_end`."""
    names = [column.name for column in columns if pattern.search(_spaced(column.name))]
    return max(names, key=lambda name: ("dbt" in words(name), bool(_VALIDITY.search(_spaced(name)))), default=None)


def _spaced(name: str) -> str:
    return " ".join(words(name))
