"""What the SQL of one engine differs in from another's, as constants."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from healthlib.model.profiles import Kind


@dataclass(frozen=True)
class Dialect:
    """How an engine spells things. In a template, `{0}` is the operand."""

    name: str  # as sqlglot knows it
    quote: Callable[[str], str]  # an identifier
    string: Callable[[str], str]  # a text literal
    float_type: str
    integer_type: str  # which a boolean can be cast to
    text_type: str
    time_types: Mapping[Kind, str]  # the type in a literal of each of TIMES
    epoch: Mapping[Kind, str]  # seconds since 1970 as a float, for each of TIMES; no zone reads as UTC
    finite: Mapping[Kind, str]  # only for kinds that can be infinite or NaN
    octets: str  # the length of text in bytes
    code_point: str  # of the first character of text
    series: str  # a relation whose column `c` counts from 0 to {0}
    row: str  # one value that is equal for equal rows, from a list of expressions
    row_hash: str  # the same, where a 64-bit hash will do
    approximate_count: str | None
    top: str  # an array of "n:value" texts for the {limit} values of `label` with most rows, ties by label
    digest: str  # the last seven hex digits of the MD5 of a text in UTF-8, as a number. All engines agree on it
    long_type: str = "BIGINT"
    single_float: str | None = None  # the type of a float of 32 bits, as a column shows it
    matches: str = "REGEXP_LIKE({0}, {1})"  # whether all of the text {0} matches the pattern {1}
    count_if: str = "COUNT(CASE WHEN {0} THEN 1 END)"  # it may be NULL for none
    rank_values: bool = False  # `top` uses `place`, the rank of each value by its rows
    as_float: Mapping[Kind, str] = field(default_factory=dict)  # where a plain cast can overflow
    as_text: Mapping[Kind, str] = field(default_factory=dict)  # where a plain cast loses digits or the zone
    bytewise: str = "{0}"  # text that is ordered by its bytes, where that is quicker
    array: str = "ARRAY[{0}]"
    plain_arrays: bool = False  # they take NULLs, and numbers of several types
    bit_and: str = "({0} & {1})"
    shift_right: str = "({0} >> {1})"
    correlation: str = "CORR({0}, {1})"  # NULL or NaN, and no error, where a column is constant
    hash_part: str = "{0}"  # what `row_hash` is given for each value
    typed_literal: str = "{type} '{text}'"
    is_nan: str | None = None  # where NaN does not equal itself
    fence: str = ""  # ends a subquery whose expressions would else be worked out again wherever they are used
    columnar: bool = False  # reading columns one by one costs no more than reading them together
    keeps_rows: bool = False  # a MATERIALIZED WITH holds the rows of one scan, for any number of branches to read
    columns_per_query: int = 200
    cells_at_once: int | None = None  # of the days that a backfill finishes before it takes the next
    rows_per_query: int = 5_000_000  # aimed at where days can be read apart

    @property
    def branches(self) -> bool:
        """Whether each column is best measured in a branch of its own."""
        return self.columnar or self.keeps_rows

    def number(self, kind: Kind, sql: str) -> str:
        """A number of any kind as a float."""
        return self.as_float.get(kind, f"CAST({{0}} AS {self.float_type})").format(sql)

    def text(self, kind: Kind, sql: str) -> str:
        """A value as text that Python reads back."""
        return self.as_text.get(kind, f"CAST({{0}} AS {self.text_type})").format(sql)

    def hash_of(self, values: Iterable[str]) -> str:
        return self.row_hash.format(", ".join(map(self.hash_part.format, values)))

    def time_literal(self, kind: Kind, moment: datetime) -> str:
        moment = moment.astimezone(UTC) if kind is Kind.INSTANT else moment.replace(tzinfo=None)
        text = moment.date() if kind is Kind.DATE else moment.isoformat(" ")
        return self.typed_literal.format(type=self.time_types[kind], text=text)


def quoted(mark: str) -> Callable[[str], str]:
    """Standard SQL quoting: the mark is doubled inside."""
    return lambda text: mark + text.replace(mark, mark * 2) + mark


name_of, text_of = quoted('"'), quoted("'")
