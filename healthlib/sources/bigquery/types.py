"""How BigQuery spells things, and what can be measured of each of its types."""

import re
from collections.abc import Iterator

from google.cloud.bigquery import SchemaField

from healthlib.errors import LimitError
from healthlib.model.profiles import Kind
from healthlib.sources.base import MAX_COLUMNS, MAX_NESTING, Column
from healthlib.sources.dialect import Dialect

_ESCAPES = {"\n": r"\n", "\r": r"\r"}


def _escaped(text: str, mark: str) -> str:
    return mark + re.sub(rf"[\\\n\r{mark}]", lambda found: _ESCAPES.get(found[0], f"\\{found[0]}"), text) + mark


def name_of(name: str) -> str:
    return _escaped(name, "`")


def text_of(text: str) -> str:
    return _escaped(text, "'")


def date_of(column: Column) -> str:
    """A time column's date, in UTC. Every conversion names its zone, as a project can set another default."""
    templates = {Kind.DATE: "{0}", Kind.DATETIME: "DATE({0})", Kind.INSTANT: "DATE({0}, 'UTC')"}
    return templates[column.kind].format(column.sql)


DIALECT = Dialect(
    name="bigquery",
    quote=name_of,
    string=text_of,
    float_type="FLOAT64",
    integer_type="INT64",
    text_type="STRING",
    time_types={Kind.DATE: "DATE", Kind.DATETIME: "DATETIME", Kind.INSTANT: "TIMESTAMP"},
    epoch={
        Kind.DATE: "(CAST(UNIX_DATE({0}) AS FLOAT64) * 86400)",
        Kind.DATETIME: "(UNIX_MICROS(TIMESTAMP({0}, 'UTC')) / 1e6)",
        Kind.INSTANT: "(UNIX_MICROS({0}) / 1e6)",
    },
    finite={Kind.FLOAT: "NOT (IS_NAN({0}) OR IS_INF({0}))"},
    octets="BYTE_LENGTH({0})",
    code_point="UNICODE({0})",
    series="UNNEST(GENERATE_ARRAY(0, {0})) AS c",
    row="TO_JSON_STRING(STRUCT({0}))",
    row_hash="FARM_FINGERPRINT(TO_JSON_STRING(STRUCT({0})))",
    approximate_count="APPROX_COUNT_DISTINCT({0})",
    # An array may hold no NULL, so a value with no label becomes an empty text, and sorts last.
    top="ARRAY_AGG(IFNULL(CAST(n AS STRING) || ':' || label, '') ORDER BY label IS NULL, n DESC, label LIMIT {limit})",
    digest="CAST(CONCAT('0x', SUBSTR(TO_HEX(MD5({0})), 26, 7)) AS INT64)",
    long_type="INT64",
    matches="REGEXP_CONTAINS({0}, CONCAT('^(', {1}, ')$'))",
    is_nan="IS_NAN({0})",
    # A query is billed each column once, however often it uses it. So all go into one, with the key and the whole row.
    columns_per_query=MAX_COLUMNS + 2,
)

_STANDARD_NAMES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL", "RECORD": "STRUCT"}
_KINDS = {
    "INT64": Kind.INTEGER,
    "NUMERIC": Kind.DECIMAL,
    "BIGNUMERIC": Kind.DECIMAL,
    "FLOAT64": Kind.FLOAT,
    "STRING": Kind.TEXT,
    "BOOL": Kind.BOOLEAN,
    "DATE": Kind.DATE,
    "DATETIME": Kind.DATETIME,
    "TIMESTAMP": Kind.INSTANT,
    "TIME": Kind.CLOCK,
    "BYTES": Kind.OPAQUE,
    "INTERVAL": Kind.OPAQUE,
}


def columns_of(field: SchemaField, parent: tuple[str, ...] = ()) -> Iterator[Column]:
    """A column and, for a struct, its fields. `parent` is the path of names that leads to a field."""
    path = (*parent, field.name)
    name, sql, nested = ".".join(path), ".".join(map(name_of, path)), bool(parent)
    if len(parent) > MAX_NESTING:
        raise LimitError(f"'{name}' is nested more than {MAX_NESTING} levels deep. Watch a flatter view.")
    type_ = _STANDARD_NAMES.get(field.field_type, field.field_type)
    if field.mode == "REPEATED":
        # BigQuery stores a NULL array as an empty one, so that is what counts as empty.
        yield Column(name, f"ARRAY<{type_}>", Kind.OTHER, f"IF(ARRAY_LENGTH({sql}) > 0, {sql}, NULL)", nested)
        return
    if field.to_api_repr().get("collation"):  # it would count 'a' and 'A' as one value
        sql = f"COLLATE({sql}, '')"
    if type_ == "INTERVAL":  # which APPROX_COUNT_DISTINCT refuses. Equal intervals are spelt alike once justified
        sql = f"CAST(JUSTIFY_INTERVAL({sql}) AS STRING)"
    yield Column(name, type_, _KINDS.get(type_, Kind.OTHER), sql, nested)
    for inner in field.fields:
        yield from columns_of(inner, path)
