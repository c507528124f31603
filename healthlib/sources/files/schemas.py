"""The types that a table's files give their columns: which are usual, and which odd."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

from healthlib.config import fold
from healthlib.errors import QueryError
from healthlib.sources.dialect import text_of
from healthlib.sources.duckdb.cells.times import Run
from healthlib.sources.duckdb.cells.types import EMPTY, Field

NEWEST = 15  # files, most of which have the usual type
HABIT = 3  # in this many files, another width of number or time is no oddity
FILE, ROW = "healthlib_file", "healthlib_row"  # columns that say where a row is from

Schema = tuple[Field, ...]

_FAMILIES = {"number": r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?$|FLOAT$|DOUBLE$|DECIMAL\([\d, ]+\)$"}
_FAMILIES |= {"time": r"(DATE|TIMESTAMP[\w ]*)$", "struct": r"STRUCT.*\)$"}


class Types:
    """Of all of a table's files, the newest last."""

    def __init__(self, run: Run, schemas: Iterable[Schema]) -> None:
        self._run = run
        self._seen: dict[str, list[Field]] = {}
        for schema in schemas:
            for field in schema:
                self._seen.setdefault(fold(field.name), []).append(field)
        self._usual: dict[str, Field] = {}
        self._habits: dict[str, set[tuple[str, str]]] = {}
        whole = []
        for name, fields in self._seen.items():
            filled = [each for each in reversed(fields) if each.type != EMPTY] or fields
            [(usual, _)] = Counter(map(_type, filled[:NEWEST])).most_common(1)
            alike = [each for each in filled if _family(each.type) == _family(usual[0])]
            counts = Counter(map(_type, alike))
            # Text files declare no widths, so there a first decimal is no oddity either.
            habits = self._habits[name] = {x for x, count in counts.items() if count >= HABIT or x[0] == usual[0]}
            self._usual[name] = self._widest([each for each in alike if _type(each) in habits])
            whole.append(self._widest(alike))
        self.whole: Schema = tuple(whole)  # for statements about all files. A value of another family is empty there

    def odd(self, schema: Schema) -> Schema:
        known = (each for each in schema if each.type != EMPTY and fold(each.name) in self._habits)
        return tuple(each for each in known if _type(each) not in self._habits[fold(each.name)])

    def of(self, schemas: Iterable[Schema]) -> Schema:
        """For the files of one day, so that an odd type shows on that day and on no other."""
        odd = [field for schema in schemas for field in self.odd(schema)]
        return tuple(
            self._widest([each for each in odd if fold(each.name) == name] or [usual])
            for name, usual in self._usual.items()
        )

    def _widest(self, fields: Sequence[Field]) -> Field:
        first, storages = fields[0], dict.fromkeys(each.storage for each in fields)
        storage = first.storage if len(storages) == 1 else "VARCHAR"
        if len(storages) > 1:
            with suppress(QueryError):
                [(storage,)] = self._run(f"SELECT typeof([{', '.join(f'NULL::{each}' for each in storages)}][1])")
        label = storage if first.type == first.storage else first.type
        seen = self._seen[fold(first.name)]
        form = next((each.form for each in reversed(seen) if each.form and each.type == first.type), "")
        return Field(seen[0].name, label, storage, first.nested, form)


def cast(sql: str, held: str, wanted: str, zone: str) -> str:
    """A time without a zone is in the table's."""
    if held == wanted:
        return sql
    if wanted == "TIMESTAMP WITH TIME ZONE" and _family(held) == "time" and not re.search("TZ|ZONE", held):
        return f"timezone({text_of(zone)}, CAST({sql} AS TIMESTAMP))"
    return f"TRY_CAST({sql} AS {wanted})"


def are_related(one: Schema, other: Schema) -> bool:
    """Columns come and go, but two tables each have their own, and share half of all at most."""
    ours, theirs = ({fold(field.name) for field in schema if not field.nested} for schema in (one, other))
    return ours <= theirs or theirs <= ours or 2 * len(ours & theirs) > len(ours | theirs)


def _type(field: Field) -> tuple[str, str]:
    return field.type, field.storage


@cache
def _family(type_: str) -> str:
    return next((name for name, pattern in _FAMILIES.items() if re.match(pattern, type_)), type_)
