"""How Spark spells things, and what can be measured of each of its types."""

import re
from collections.abc import Iterator
from typing import Any

from healthlib.errors import LimitError
from healthlib.model.profiles import Kind
from healthlib.sources.base import MAX_NESTING, Column
from healthlib.sources.dialect import Dialect, quoted
from healthlib.sources.warehouse import CELLS_AT_ONCE

name_of = quoted("`")


def text_of(text: str) -> str:
    """A console would take ${...} for a variable."""
    return "'" + re.sub(r"[\\']", r"\\\g<0>", text).replace("${", r"\u0024{") + "'"


DIALECT = Dialect(
    name="spark",
    quote=name_of,
    string=text_of,
    float_type="DOUBLE",
    integer_type="BIGINT",
    text_type="STRING",
    time_types={Kind.DATE: "DATE", Kind.DATETIME: "TIMESTAMP_NTZ", Kind.INSTANT: "TIMESTAMP_LTZ"},
    epoch={
        Kind.DATE: "(UNIX_DATE({0}) * 86400e0)",
        Kind.DATETIME: "(UNIX_MICROS(CAST({0} AS TIMESTAMP_LTZ)) / 1e6)",  # the session is in UTC
        Kind.INSTANT: "(UNIX_MICROS({0}) / 1e6)",
    },
    finite={Kind.FLOAT: "(ABS({0}) < CAST('Infinity' AS DOUBLE))"},  # NaN sorts last
    octets="OCTET_LENGTH({0})",
    code_point="ASCII({0})",
    series="LATERAL EXPLODE(SEQUENCE(0, {0})) AS k(c)",
    row="STRUCT({0})",
    row_hash="XXHASH64({0})",
    hash_part="{0}, ISNULL({0})",  # the hash skips a NULL, so (1, NULL) would equal (NULL, 1)
    approximate_count="APPROX_COUNT_DISTINCT({0})",
    top="COLLECT_LIST(CASE WHEN place <= {limit} THEN n || ':' || label END)",
    digest="CAST(CONV(SUBSTR(MD5({0}), 26, 7), 16, 10) AS BIGINT)",
    single_float="float",
    matches=r"REGEXP_LIKE({0}, CONCAT('^(', {1}, ')\\z'))",  # its $ allows a line break after it
    rank_values=True,
    as_text={Kind.INSTANT: "(CAST({0} AS STRING) || '+00')"},
    array="ARRAY({0})",
    # Before 4.3, CORR of a constant is an error: https://issues.apache.org/jira/browse/SPARK-58213
    correlation="TRY_DIVIDE(REGR_SXY({0}, {1}), SQRT(REGR_SXX({0}, {1}) * REGR_SYY({0}, {1})))",
    shift_right="SHIFTRIGHT({0}, {1})",
    cells_at_once=CELLS_AT_ONCE,
)

_KINDS = {
    **dict.fromkeys(["tinyint", "smallint", "int", "bigint"], Kind.INTEGER),
    **dict.fromkeys(["float", "double"], Kind.FLOAT),
    **dict.fromkeys(["string", "varchar", "char"], Kind.TEXT),
    **dict.fromkeys(["binary", "interval"], Kind.OPAQUE),
    "decimal": Kind.DECIMAL,
    "boolean": Kind.BOOLEAN,
    "date": Kind.DATE,
    "timestamp_ntz": Kind.DATETIME,
    "timestamp": Kind.INSTANT,
    "time": Kind.CLOCK,
}


def columns_of(field: Any, parent: tuple[str, ...] = ()) -> Iterator[Column]:
    """A StructField and, for a struct, its fields. `parent` is the path of names that leads to a field."""
    path = (*parent, field.name)
    name, sql, type_ = ".".join(path), ".".join(map(name_of, path)), field.dataType.simpleString()
    if len(parent) > MAX_NESTING:
        raise LimitError(f"'{name}' is nested more than {MAX_NESTING} levels deep. Watch a flatter view.")
    family = re.split(r"[ (<]", type_)[0]
    kind = _KINDS.get(family, Kind.OTHER)
    if family == "float":  # 0.1 stays 0.1, and matches a placeholder
        sql = f"CAST(CAST({sql} AS STRING) AS DOUBLE)"
    elif kind is Kind.TEXT and "collate" in type_:  # it may count 'a' and 'A' as one value
        sql = f"({sql} COLLATE UTF8_BINARY)"
    elif kind is Kind.OTHER:  # a map or a variant can be neither hashed nor compared
        sql = f"CAST({sql} AS STRING)"
    # A struct's fields are columns of their own, so a new one is no change of its type.
    yield Column(name, "struct" if family == "struct" else type_, kind, sql, nested=bool(parent))
    for inner in field.dataType.fields if family == "struct" else ():
        yield from columns_of(inner, path)
