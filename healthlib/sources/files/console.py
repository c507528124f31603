"""SQL with which DuckDB's own console reads a table's files as healthlib does."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from healthlib.errors import SourceError
from healthlib.model.profiles import NUMBERS, Kind
from healthlib.sources.base import Relation, Source
from healthlib.sources.dialect import name_of, text_of
from healthlib.sources.files.fileset import FileSet
from healthlib.sources.files.reader import paths_sql
from healthlib.sources.files.schemas import FILE, ROW, Schema
from healthlib.sources.files.store import File
from healthlib.sources.files.text.stage import ROWS, Stage


def console_reading(source: Source, files: FileSet, wanted: Sequence[File], schema: Schema) -> str | None:
    """What follows FROM: the plainest reading that gives the same rows. None if the files have to be mended first."""
    relation, (measured, numbers) = source.describe(), files.select(wanted, schema, source.table)
    measured = f"(SELECT * EXCLUDE ({FILE}, {ROW}) FROM {measured})"
    paths = [files.paths[file] for file in numbers]
    if any(path.name != file.path.rpartition("/")[2] for file, path in zip(numbers, paths, strict=True)):
        return None  # a lake's file that had to be rewritten
    if isinstance(files.reader, Stage):
        expected = _checksums(source, relation, relation.sql)
        readings = _readings(files.reader, measured, paths_sql(paths), len(paths) > 1)
        sql = next((each for each in readings if _checksums(source, relation, each) == expected), None)
    else:
        is_plain = (
            len(set(map(files.schemas(source.table, schema).get, wanted))) == 1 and not files.listing.partition_types
        )
        sql = f"read_parquet({paths_sql(paths)}, hive_partitioning = false)" if is_plain else measured
    addresses = {
        paths_sql([path])[1:-1]: text_of(file.path) for file, path in files.paths.items() if "://" in file.path
    }
    return sql and re.sub(r"'(?:[^']|'')*'", lambda text: addresses.get(text[0], text[0]), sql)


def _readings(stage: Stage, measured: str, paths: str, are_several: bool) -> Iterator[str]:
    if stage.formats not in ({"csv"}, {"json"}):
        return
    [format_], options = stage.formats, ", union_by_name = true" * are_several
    yield f"read_{format_}({paths}{options})"
    # Else the cells are read as text, and typed as they are for measuring.
    columns, options = stage.columns.values(), f"{options}, hive_partitioning = false"
    if format_ == "json":
        pointers = ("/" + (each.name.replace(".", "/") if each.nested else each.name) for each in columns)
        cells = [f"json_extract_string(json, {text_of(each)})" for each in pointers]
        tables = [f"read_json_objects({paths})"]
    else:
        cells = [f"nullif(trim({name_of(each.name)}), '')" for each in columns]
        tables = [
            f"read_csv({paths}{options}, header = true, all_varchar = true, encoding = '{encoding}')"
            for encoding in ("utf-8", "latin-1", "utf-16")
        ]
    picked = ", ".join(f"{cell} AS {column.sql}" for cell, column in zip(cells, columns, strict=True))
    yield from (measured.replace(ROWS, f"(SELECT file_index::INT AS file, {picked} FROM {each})") for each in tables)


def _checksums(source: Source, relation: Relation, sql: str) -> object:
    cells = [
        f"CAST({each.sql} + 0 AS DOUBLE)" if each.kind in NUMBERS else f"CAST({each.sql} AS VARCHAR)"
        for each in relation.columns
        if each.kind is not Kind.OTHER
    ]
    # Text stays text, or a condition on it would not bind.
    cells += [f"typeof({each.sql})" for each in relation.columns if each.kind not in (*NUMBERS, Kind.OTHER)]
    dated = f" WHERE {relation.time.sql} IS NOT NULL" if relation.time else ""  # a row of totals has no time
    with suppress(SourceError):
        return source.run(f"SELECT count(*), sum(hash({', '.join(cells or ['1'])})) FROM {sql}{dated}")
    return object()
