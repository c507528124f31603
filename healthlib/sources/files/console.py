"""SQL with which DuckDB's own console reads a table's files as healthlib does."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from healthlib.errors import SourceError
from healthlib.model.profiles import NUMBERS, Kind
from healthlib.sources.base import Relation, Source, name_of, text_of
from healthlib.sources.files.stage import ROWS, paths_sql


def plain_reading(source: Source, relation: Relation, files: list[Path], reader: str | None) -> str | None:
    """What follows FROM: the plainest reading that gives the same rows. None if the files have to be mended first."""
    wanted = _checksums(source, relation, relation.sql)
    for sql in _readings(source, relation, files, reader):
        with suppress(SourceError):
            if _checksums(source, relation, sql) == wanted:
                return sql
    return None


def _readings(source: Source, relation: Relation, files: list[Path], reader: str | None) -> Iterator[str]:
    paths = paths_sql(files)
    if reader not in ("csv", "json"):
        return
    options = ", union_by_name = true, hive_partitioning = false" * (len(files) > 1)
    yield f"read_{reader}({paths}{options})"
    # Else the cells are read as text, and typed by the expressions of the view that is measured.
    [(view,)] = source.run("SELECT sql FROM duckdb_views() WHERE database_name = 'memory' AND view_name = 'file'")
    typed = (
        view.partition(" AS ")[2].rpartition(f" FROM {ROWS}")[0] or view.partition(" AS ")[2].rpartition(" FROM ")[0]
    )
    slots = dict.fromkeys(filter(None, re.findall(r"""'[^']*'|"[^"]*"|(?<!AS )\b(c\d+)\b""", typed)))
    if reader == "json":
        pointers = ("/" + (each.name.replace(".", "/") if each.nested else each.name) for each in relation.columns)
        cells = [f"json_extract_string(json, {text_of(each)})" for each in pointers]
        tables = [f"read_json_objects({paths})"]
    else:
        cells = [f"nullif(trim({name_of(each.name)}), '')" for each in relation.columns]
        tables = [
            f"read_csv({paths}{options}, header = true, all_varchar = true, encoding = '{encoding}')"
            for encoding in ("utf-8", "latin-1", "utf-16")
        ]
    picked = ", ".join(f"{cell} AS {slot}" for cell, slot in zip(cells, slots, strict=False))
    yield from (f"({typed} FROM (SELECT {picked} FROM {table}))" for table in tables)


def _checksums(source: Source, relation: Relation, sql: str) -> object:
    cells = [
        f"CAST({each.sql} + 0 AS DOUBLE)" if each.kind in NUMBERS else f"CAST({each.sql} AS VARCHAR)"
        for each in relation.columns
        if each.kind is not Kind.OTHER
    ]
    # Text stays text, or a condition on it would not bind.
    cells += [f"typeof({each.sql})" for each in relation.columns if each.kind not in (*NUMBERS, Kind.OTHER)]
    dated = f" WHERE {relation.time.sql} IS NOT NULL" if relation.time else ""  # a row of totals has no time
    return source.run(f"SELECT count(*), sum(hash({', '.join(cells or ['1'])})) FROM {sql}{dated}")
