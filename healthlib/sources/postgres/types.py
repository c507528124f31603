"""How Postgres spells things, and what can be measured of each of its types."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from healthlib.errors import LimitError
from healthlib.model.profiles import TIMES, Kind
from healthlib.sources.base import MAX_NESTING, Column
from healthlib.sources.dialect import Dialect, name_of, text_of

DIALECT = Dialect(
    name="postgres",
    quote=name_of,
    string=text_of,
    float_type="DOUBLE PRECISION",
    integer_type="INTEGER",
    text_type="TEXT",
    time_types={Kind.DATE: "DATE", Kind.DATETIME: "TIMESTAMP", Kind.INSTANT: "TIMESTAMPTZ"},
    epoch={
        Kind.DATE: "(CAST({0} - DATE '1970-01-01' AS DOUBLE PRECISION) * 86400)",  # dates outlast timestamps
        Kind.DATETIME: "date_part('epoch', {0})",
        Kind.INSTANT: "date_part('epoch', {0})",
    },
    finite={
        **dict.fromkeys(TIMES, "isfinite({0})"),
        **dict.fromkeys([Kind.FLOAT, Kind.DECIMAL], "({0} > '-Infinity' AND {0} < 'Infinity')"),  # NaN sorts last
    },
    octets="octet_length(convert_to({0}, 'UTF8'))",
    code_point="ascii({0})",
    # Naming the row's day keeps the table on the outside of the join, where it is scanned once.
    series="LATERAL (SELECT generate_series(0, {0}) AS c, picked.d AS anchor) AS k",
    row="CAST(ROW({0}) AS TEXT)",
    row_hash="hashtextextended(CAST(ROW({0}) AS TEXT), 0)",
    approximate_count=None,
    top="array_agg(n || ':' || label) FILTER (WHERE label IS NOT NULL AND place <= {limit})",
    digest="CAST(CAST('x' || substr(md5(convert_to({0}, 'UTF8')), 26, 7) AS BIT(28)) AS BIGINT)",
    single_float="real",
    matches="({0} ~ ('^(' || {1} || ')$'))",
    rank_values=True,
    as_float={
        Kind.DECIMAL: "CAST(CASE WHEN abs({0}) BETWEEN 1e-307 AND 1e308 THEN {0} "
        "WHEN abs({0}) > 1 THEN sign({0}) * 1e308 ELSE sign({0}) * 1e-307 END AS DOUBLE PRECISION)"
    },
    bytewise='({0} COLLATE "C")',
    fence=" OFFSET 0",
    keeps_rows=True,
    columns_per_query=100,
    cells_at_once=300_000_000,
    rows_per_query=15_000,  # they stay within the default work_mem, and their hash tables within the cache
)

_AS_TEXT = "CAST({0} AS TEXT)"
_BUILT_IN = {
    **dict.fromkeys(["int2", "int4", "int8"], (Kind.INTEGER, "{0}")),
    **dict.fromkeys(["time", "timetz"], (Kind.CLOCK, "{0}")),
    **dict.fromkeys(["uuid", "bytea", "interval", "inet", "cidr", "macaddr", "macaddr8"], (Kind.OPAQUE, "{0}")),
    **dict.fromkeys(["bit", "varbit", "pg_lsn", "tid", "xid", "xid8", "cid"], (Kind.OPAQUE, _AS_TEXT)),
    "oid": (Kind.INTEGER, "CAST({0} AS BIGINT)"),
    "numeric": (Kind.DECIMAL, "{0}"),
    "money": (Kind.DECIMAL, "CAST({0} AS NUMERIC)"),
    "float4": (Kind.FLOAT, "CAST(CAST({0} AS TEXT) AS DOUBLE PRECISION)"),  # 0.1 stays 0.1, and matches a placeholder
    "float8": (Kind.FLOAT, "{0}"),
    "bool": (Kind.BOOLEAN, "{0}"),
    "date": (Kind.DATE, "{0}"),
    "timestamp": (Kind.DATETIME, "{0}"),
    "timestamptz": (Kind.INSTANT, "{0}"),
}

# The columns of a table or of a composite type. A domain is followed down to the type that it rests on.
ATTRIBUTES = """
WITH RECURSIVE chain AS (
    SELECT attnum, attname, atttypid AS type, atttypmod AS modifier, attnotnull
    FROM pg_catalog.pg_attribute WHERE attrelid = {0} AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, attname, typbasetype, typtypmod, attnotnull
    FROM chain JOIN pg_catalog.pg_type t ON t.oid = chain.type WHERE typtype = 'd'
)
SELECT attname, format_type(type, modifier), CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname END,
    typcategory, typrelid, attnotnull, has_column_privilege({0}::oid, attnum, 'SELECT')
FROM chain JOIN pg_catalog.pg_type t ON t.oid = chain.type WHERE typtype <> 'd' ORDER BY attnum
"""

# Text is compared by code point and its case is that of Unicode, as in the other engines. Plain "C" knows ASCII only.
COLLATION = """
SELECT collname, current_setting('server_encoding') FROM pg_catalog.pg_collation
WHERE collname IN ('pg_c_utf8', 'C.utf8', 'C.UTF-8', 'C')
    AND (collname = 'C' OR current_setting('server_encoding') = 'UTF8')
ORDER BY collname = 'C', collname <> 'pg_c_utf8' LIMIT 1
"""


@dataclass(frozen=True)
class Attribute:
    """A row of ATTRIBUTES."""

    name: str
    type: str
    built_in: str | None
    category: str  # https://www.postgresql.org/docs/current/catalog-pg-type.html#CATALOG-TYPCATEGORY-TABLE
    composite: int  # where its fields are listed, or 0
    required: bool
    readable: bool


def columns_of(
    attribute: Attribute, collation: str, fields: Callable[[int], list[Attribute]], parent: tuple[str, ...] = ()
) -> Iterator[Column]:
    """A column and, for a composite, its fields. `parent` is the path of names that leads to a field."""
    path = (*parent, attribute.name)
    name, sql = ".".join(path), name_of(path[0])
    if len(parent) > MAX_NESTING:
        raise LimitError(f"'{name}' is nested more than {MAX_NESTING} levels deep. Watch a flatter view.")
    for field in path[1:]:
        sql = f"({sql}).{name_of(field)}"
    kind, template = _reading(attribute)
    sql = template.format(sql)
    if kind is Kind.TEXT:
        sql = f"({sql} COLLATE {name_of(collation)})"
    yield Column(name, attribute.type, kind, sql, nested=bool(parent))
    for inner in fields(attribute.composite) if attribute.composite else ():
        yield from columns_of(inner, collation, fields, path)


def _reading(attribute: Attribute) -> tuple[Kind, str]:
    if attribute.type == "numeric":  # with no scale declared, 1.0 and 1.00 would make two keys
        return Kind.DECIMAL, "trim_scale({0})"
    if attribute.built_in in _BUILT_IN:
        return _BUILT_IN[attribute.built_in]
    if attribute.category in ("S", "E") or attribute.built_in == "char":
        return Kind.TEXT, _AS_TEXT
    # The cast also makes IS NULL plain for a composite, where it would else look at each field.
    return Kind.OPAQUE if attribute.category == "R" else Kind.OTHER, _AS_TEXT
