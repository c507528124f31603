"""How Snowflake spells things, and what can be measured of each of its types."""

import re
from collections.abc import Iterable, Iterator, Sequence

from healthlib.config import match_name
from healthlib.errors import ConfigError
from healthlib.model.profiles import Kind
from healthlib.sources.base import Column
from healthlib.sources.dialect import Dialect, name_of
from healthlib.sources.warehouse import CELLS_AT_ONCE

PLAIN = re.compile(r"[A-Z_][A-Z0-9_$]*")  # a name as it is stored when it was written without quotes


def text_of(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def shown(names: Sequence[str]) -> list[str]:
    """ORDER_ID as order_id, which is how it was written, and what a file or another engine calls it."""
    taken = set(names)
    return [name.lower() if PLAIN.fullmatch(name) and name.lower() not in taken else name for name in names]


_SECONDS = "(CAST(DATE_PART(EPOCH_MICROSECOND, {0}) AS DOUBLE) / 1e6)"  # a NUMBER's quotient is rounded

DIALECT = Dialect(
    name="snowflake",
    quote=name_of,
    string=text_of,
    float_type="DOUBLE",
    integer_type="INTEGER",
    text_type="VARCHAR",
    time_types={Kind.DATE: "DATE", Kind.DATETIME: "TIMESTAMP_NTZ", Kind.INSTANT: "TIMESTAMP_TZ"},
    epoch={
        Kind.DATE: "(CAST(DATEDIFF(DAY, CAST('1970-01-01' AS DATE), {0}) AS DOUBLE) * 86400)",
        Kind.DATETIME: _SECONDS,
        Kind.INSTANT: _SECONDS,
    },
    finite={Kind.FLOAT: "(ABS({0}) < CAST('inf' AS DOUBLE))"},  # NaN sorts last
    octets="OCTET_LENGTH({0})",
    code_point="UNICODE({0})",
    series="(SELECT CAST(value AS INTEGER) AS c FROM TABLE(FLATTEN(INPUT => ARRAY_GENERATE_RANGE(0, {0} + 1)))) AS k",
    row="(HASH({0}) || ':' || HASH(0, {0}))",  # 128 bits. As text, a time would lose nanoseconds and keep its offset
    row_hash="HASH({0})",
    approximate_count="APPROX_COUNT_DISTINCT({0})",
    top="ARRAY_AGG(CASE WHEN place <= {limit} THEN n || ':' || label END)",  # it leaves out NULL
    digest="BITAND(MD5_NUMBER_LOWER64({0}), 268435455)",
    rank_values=True,
    as_text={Kind.FLOAT: "TO_JSON(TO_VARIANT({0}))"},  # a plain cast keeps about ten digits
    array="ARRAY_CONSTRUCT({0})",
    bit_and="BITAND({0}, {1})",
    shift_right="BITSHIFTRIGHT({0}, {1})",
    typed_literal="CAST('{text}' AS {type})",
    cells_at_once=CELLS_AT_ONCE,
)

_KINDS = {
    "FLOAT": Kind.FLOAT,
    "DECFLOAT": Kind.DECIMAL,
    "VARCHAR": Kind.TEXT,
    "BOOLEAN": Kind.BOOLEAN,
    "DATE": Kind.DATE,
    "TIMESTAMP_NTZ": Kind.DATETIME,
    "TIMESTAMP_LTZ": Kind.INSTANT,
    "TIMESTAMP_TZ": Kind.INSTANT,
    "TIME": Kind.CLOCK,
    "BINARY": Kind.OPAQUE,
    "UUID": Kind.OPAQUE,
}
# What makes a value one that HASH takes. A JSON null counts as empty.
_READINGS = {
    "VARIANT": "CASE WHEN NOT IS_NULL_VALUE({0}) THEN {0} END",
    "VECTOR": "CAST({0} AS ARRAY)",
    **dict.fromkeys(["GEOGRAPHY", "GEOMETRY"], "ST_ASWKB({0})"),
}
_FIELD = re.compile(r"(?P<column>[^:]+):(?P<path>[^:]+)(?:::(?P<type>\w+))?")
_FIELD_TYPES = {
    **dict.fromkeys(["string", "text", "varchar"], "VARCHAR"),
    **dict.fromkeys(["int", "integer", "bigint"], "NUMBER(38,0)"),
    **dict.fromkeys(["float", "double", "number"], "FLOAT"),
    **{name.lower(): name for name in ("BOOLEAN", "DATE", "TIMESTAMP_NTZ", "TIMESTAMP_LTZ", "TIMESTAMP_TZ")},
}


def column_of(name: str, sql: str, described: str) -> Column:
    """`described` is the type as DESCRIBE TABLE gives it."""
    family = re.split(r"[ (]", described)[0]
    if family == "NUMBER":
        return Column(name, described, Kind.INTEGER if described.endswith(",0)") else Kind.DECIMAL, sql)
    if family == "VARCHAR" and " COLLATE " in described:  # it may count 'a' and 'A' as one value
        sql = f"COLLATE({sql}, '')"
    elif family in ("OBJECT", "ARRAY", "MAP") and family != described:
        sql = f"CAST({sql} AS VARIANT)"
    # Without its length, which dbt widens as the values grow, and which is no change of schema.
    return Column(name, family, _KINDS.get(family, Kind.OTHER), _READINGS.get(family, "{0}").format(sql))


def fields_of(documents: dict[str, str], wanted: Iterable[str]) -> Iterator[Column]:
    """The settings' names that are like `payload:user.id::int`. `documents` has the SQL of each column of JSON."""
    for name in dict.fromkeys(wanted):
        if (found := _FIELD.fullmatch(name)) and (column := match_name(found["column"], documents)):
            if not (type_ := _FIELD_TYPES.get((found["type"] or "string").lower())):
                raise ConfigError(f"'{name}' has an unknown type. Choose from: {', '.join(_FIELD_TYPES)}.")
            text = f"CAST(GET_PATH({documents[column]}, {text_of(found['path'])}) AS VARCHAR)"
            # A value of another type counts as empty, and does not stop the rest.
            yield column_of(name, text if type_ == "VARCHAR" else f"TRY_CAST({text} AS {type_})", type_)
