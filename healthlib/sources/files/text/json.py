"""JSON Lines files, and JSON files with one array of records. Nested objects become `parent.child` columns."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from healthlib.config import fold
from healthlib.errors import LimitError, SourceError
from healthlib.model.profiles import Kind
from healthlib.privacy import is_personal
from healthlib.sources.base import MAX_NESTING, Column
from healthlib.sources.dialect import text_of
from healthlib.sources.duckdb.cells.types import JSON
from healthlib.sources.files.reader import paths_sql
from healthlib.sources.files.text.bytes import compression, is_packed, read_bytes
from healthlib.sources.files.text.stage import ROWS, NotCleanError, Stage

MAX_FIELDS = 500  # an object with more, or with a key such as an email address, is a map, whose keys are data

_RECORDS = "memory.main.records"
_OBJECT_BYTES = 2**24  # DuckDB's own limit
_USUAL_KEYS = ("/data", "/results", "/records", "/rows", "/items", "/value")  # of an export's array


def load(stage: Stage, files: Sequence[Path]) -> None:
    stage.run(f"CREATE OR REPLACE TABLE {_RECORDS} (file INTEGER, json JSON)")
    for packed in (False, True):
        if group := [file for file in files if is_packed(file) is packed]:
            stage.load_or_mend(group, lambda some: _insert(stage, some, some), partial(_mend, stage))
    for number, text in stage.run(
        f"SELECT file, json FROM {_RECORDS} WHERE file IN (SELECT file FROM {_RECORDS} GROUP BY 1 HAVING count(*) = 1)"
    ):
        with stage.blaming(stage.files[number]):
            _unwrap(stage, number, text)
    [(structure,)] = stage.run(f"SELECT json_group_structure(json) FROM {_RECORDS}")
    try:
        shape = json.loads(structure or "{}")
    except RecursionError:
        raise _too_deep() from None
    if fields := list(_fields(shape if isinstance(shape, dict) else {}, "", "", 0, set())):
        slots = stage.slots(fields, files if len(files) == 1 else ())
        if len(files) > 1:  # each has only its own keys, or the files of two tables would look alike
            keys = f"SELECT DISTINCT file, unnest(json_keys(json)) AS key FROM {_RECORDS}"
            for own, numbers in stage.run(f"SELECT key, list(file) FROM ({keys}) GROUP BY 1"):
                held = [field for field in fields if f"{field.sql}/".startswith(f"/{_escaped(own)}/")]
                stage.slots(held, map(stage.files.__getitem__, numbers))
        cells = ", ".join(f"cells[{number + 1}]" for number in range(len(fields)))
        pointers = ", ".join(text_of(field.sql) for field in fields)
        stage.run(
            f"INSERT INTO {ROWS} (file, {', '.join(slots)}) SELECT file, {cells} "
            f"FROM (SELECT file, json_extract_string(json, [{pointers}]) AS cells FROM {_RECORDS})"
        )
    stage.run(f"DROP TABLE {_RECORDS}")
    stage.habits.add(JSON)


def _insert(stage: Stage, files: Sequence[Path], paths: Sequence[Path], longest: int = 0) -> None:
    try:
        layout = "array" if read_bytes(paths[0], 100).lstrip().startswith(b"[") else "newline_delimited"
    except SourceError as error:
        raise NotCleanError(str(error)) from None
    options = f"format = '{layout}', {compression(paths[0])}, hive_partitioning = false"
    options += f", maximum_object_size = {max(longest, _OBJECT_BYTES)}"
    stage.insert(
        f"{_RECORDS} SELECT {stage.number_sql(files)}, "
        "CASE WHEN prefix(json, '{') THEN json ELSE error('no record') END "
        f"FROM read_json_objects({paths_sql(paths)}, {options})"
    )


def _mend(stage: Stage, file: Path, fault: str) -> None:
    """Rewrite a file in another encoding or with other line ends, or say which line is at fault."""
    text = stage.text_of(file, fault)
    array = bool(re.match(r"\s*\[\s*[{\]]", text))
    lines = [text] if array else re.split(r"\r\n|\r|\n", text)
    with suppress(ValueError, RecursionError):
        if not array and isinstance(json.loads(text, parse_int=str), dict):  # one object, on many lines
            lines = [" ".join(lines)]
    with stage.draft(file) as (path, stream):
        for number, line in enumerate(lines, 1):
            if line.strip():
                _require_records(line, number, file, array)
                stream.write(line.strip() + "\n")
    _insert(stage, [file], [path], path.stat().st_size if len(lines) == 1 and not array else 0)
    path.unlink()


def _unwrap(stage: Stage, number: int, text: str) -> None:
    """Replace a file's only object by the records in it, if it is an envelope, as an API's export has."""
    file = stage.files[number]
    if not re.search(r"(?i)\.json(\.gz)?$", file.name) or read_bytes(file, 100).lstrip().startswith(b"["):
        return
    try:
        outer = json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return
    arrays = dict(_arrays(outer, ""))
    full = {pointer: records for pointer, records in arrays.items() if records}
    arrays = full or {pointer: records for pointer, records in arrays.items() if pointer in _USUAL_KEYS}
    # An order with its items is a record itself. It has an id, or the time that they lack.
    time = fold(stage.table.time_column or "id").partition(".")[0]
    is_inside = any(time in map(fold, records[0]) for records in full.values())
    if not arrays or (time in map(fold, outer) and not (stage.table.time_column and is_inside)):
        return
    first = f"SELECT min(rowid) FROM {_RECORDS} WHERE file = {number}"
    if len(arrays) == 1:
        records = f"CAST(json_extract(json, {text_of(next(iter(arrays)))}) AS JSON[])"
        stage.run(f"INSERT INTO {_RECORDS} SELECT file, unnest({records}) FROM {_RECORDS} WHERE file = {number}")
        stage.remarks.append(f"{file.name} is one object. The array of records in it is read, and the rest left out.")
    stage.run(f"DELETE FROM {_RECORDS} WHERE rowid = ({first})")
    if len(arrays) > 1:
        raise SourceError(f"{file.name} is one object with {len(arrays)} arrays of records. Export each as a file.")


def _arrays(outer: dict[str, object], pointer: str) -> Iterator[tuple[str, list[dict[str, object]]]]:
    """Those that hold nothing but records, each with the JSON pointer to it."""
    for key, inner in outer.items():
        if isinstance(inner, dict) and pointer.count("/") < MAX_NESTING:
            yield from _arrays(inner, f"{pointer}/{_escaped(key)}")
        elif isinstance(inner, list) and all(isinstance(each, dict) for each in inner):
            yield f"{pointer}/{_escaped(key)}", inner


def _require_records(text: str, line: int, file: Path, array: bool) -> None:
    remedy = 'Unless it is still being written, give it one record a line, such as {"id": 1}, or one array of them.'
    try:
        parsed = json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        place = f"Line {line + error.lineno - 1:,} of {file.name}"
        raise SourceError(f"{place} is not valid JSON ({error.msg}: character {error.colno}). {remedy}") from None
    except RecursionError:
        raise _too_deep() from None
    if not all(isinstance(record, dict) for record in (parsed if array else [parsed])):
        raise SourceError(f"Line {line:,} of {file.name} holds something other than a record. {remedy}")


def _fields(shape: dict[str, object], prefix: str, pointer: str, depth: int, taken: set[str]) -> Iterator[Column]:
    """A column for each key, whose `sql` is the JSON pointer to it."""
    if depth > MAX_NESTING:
        raise _too_deep()
    for key, inner in shape.items():
        name = prefix + (key.strip() or "(no name)")
        while fold(name) in taken:
            name += " (again)"
        taken.add(fold(name))
        path = f"{pointer}/{_escaped(key)}"
        if isinstance(inner, dict | list):
            yield Column(name, "object" if isinstance(inner, dict) else "array", Kind.OTHER, path, nested=depth > 0)
        else:
            yield Column(name, "", Kind.TEXT, path, nested=depth > 0)
        if isinstance(inner, dict) and len(inner) <= MAX_FIELDS and not any(map(is_personal, inner)):
            yield from _fields(inner, f"{name}.", path, depth + 1, taken)


def _escaped(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def _too_deep() -> LimitError:
    return LimitError(f"Its records are nested more than {MAX_NESTING} levels deep. Export flatter ones.")
