"""Which files a table has: one, those of a folder or a glob, or those of a lake table's current snapshot."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from healthlib import phrases
from healthlib.config import Table, fold
from healthlib.config.values import is_bucket
from healthlib.errors import LimitError, MissingTableError, SourceError
from healthlib.sources.files.store import Bucket, DeniedError, File, Store

MAX_FILES = 50_000

DAY_COLUMN = "date"
PARQUET = "parquet"
_TEXT = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".psv"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
}
_FORMATS = {
    **dict.fromkeys([".parquet", ".pq"], PARQUET),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "sheets"),
    **_TEXT,
}
# As Spark, Hadoop, Flink, Excel, browsers and sync tools name what is not data, or not yet.
_HIDDEN = re.compile(r"\.|_[^=]*$|~\$")
_UNFINISHED = re.compile(r"\.(tmp|inprogress)\b|(\.(temp|part|partial|crc|crdownload|_copying_)|~)$", re.IGNORECASE)
_ICEBERG_METADATA = re.compile(r"\.metadata\.json(\.gz)?$")
_LOG = re.compile(r"/(_delta_log|metadata)/[^/]+$")
_DAY = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_/]?)(\d\d)\2(\d\d)(?:(?!\d)|(?=\d{2,6}(?!\d)))")


@dataclass(frozen=True)
class Listing:
    root: str  # the folder that the files are named from
    files: list[File]  # the newest last, as far as names or a log tell
    modified: datetime
    partition_types: dict[str, str] = field(default_factory=dict)  # DuckDB's
    lake: str | None = None  # such as "version 4 of a Delta table"
    empty: Any = None  # a lake table's columns, as an Arrow table with no rows
    notes: tuple[str, ...] = ()
    is_single: bool = False  # the table is one file, and no folder or glob

    def name(self, file: File) -> str:
        return file.path.removeprefix(f"{self.root}/")

    def format(self, file: File) -> str:
        return PARQUET if self.lake else format_of(file.path) or ""

    def day_in_name(self, file: File) -> date | None:
        written = file.partitions.get(DAY_COLUMN) or self.name(file)
        with suppress(ValueError):
            [(year, month, day)] = {tuple(map(int, each.group(1, 3, 4))) for each in _DAY.finditer(written)}
            return date(year, month, day)
        return None


def format_of(path: str) -> str | None:
    name = PurePosixPath(path.lower())
    return _TEXT.get(name.with_suffix("").suffix) if name.suffix == ".gz" else _FORMATS.get(name.suffix)


def store_of(table: Table) -> Store:
    return Bucket(table.address) if is_bucket(table.address) else Store()


def list_files(store: Store, table: Table) -> Listing:
    root, pattern = _split(store, table)
    where = f"{root}/{pattern}" if pattern else root
    missing: SourceError = MissingTableError(
        f"There is no file at {where}. Check the path, or the table's file setting."
    )
    try:
        file = None if pattern else store.file(root)
    except DeniedError as error:  # it may yet be a folder that can be listed
        file, missing = None, error
    if file:
        folder = root.rpartition("/")[0]
        if _ICEBERG_METADATA.search(root):
            return _snapshot(store, "iceberg", folder.rpartition("/")[0], root)
        return _loose(folder, [file], table, is_single=True)
    if not pattern and (kind := _lake_at(store, root)):
        return _snapshot(store, kind, root)
    # Brackets may be part of a name, as in "orders [old]*.csv".
    found = store.matches(root, pattern or "**/*")
    found = found or (store.matches(root, pattern.replace("[", "[[]")) if "[" in pattern else [])
    if lake := _lake_around(store, root, pattern, found):
        return lake
    shown = [file for file in found if not _is_hidden(file.path.removeprefix(f"{root}/"), pattern)]
    if not (files := [file for file in shown if pattern or format_of(file.path)]):
        raise missing
    if len(files) > MAX_FILES:
        raise LimitError(f"{where} matches {len(files):,} files, and the limit is {MAX_FILES:,}. Narrow it.")
    skipped = sum(map(bool, map(format_of, (file.path for file in set(found) - set(shown)))))
    left_out = {"as hidden or unfinished": skipped, "for an ending that is not read": len(shown) - len(files)}
    notes = tuple(f"Skipped {why}: {phrases.plural(count, 'file')}." for why, count in left_out.items() if count)
    return replace(_loose(root, sorted(files, key=_natural), table), notes=notes)


def _split(store: Store, table: Table) -> tuple[str, str]:
    """The file or folder that the address names outright, and the pattern below it."""
    if is_bucket(table.address):
        scheme, _, rest = table.address.partition("://")
        bucket, *parts = rest.rstrip("/").split("/")
        root = f"{scheme}://{bucket}"
    else:
        written = Path(os.path.expanduser(table.address))  # noqa: PTH111 (it never raises)
        root = (Path(written.anchor) if written.anchor else table.folder.absolute()).as_posix().rstrip("/")
        parts = list(written.parts[bool(written.anchor) :])
    while parts:
        path = f"{root}/{parts[0]}"
        if re.search(r"[*?[]", parts[0]) and not store.exists(path):
            break
        root, parts = path, parts[1:]
    return root if is_bucket(root) else Path(os.path.normpath(root or "/")).as_posix(), "/".join(parts)


def _is_hidden(name: str, pattern: str) -> bool:
    """A pattern such as `_export_*.csv` asks for its files, whatever they look like."""
    asked = [part for part in pattern.split("/") if _HIDDEN.match(part) or _UNFINISHED.search(part)]
    return any(
        (_HIDDEN.match(part) or _UNFINISHED.search(part)) and not any(fnmatchcase(part, each) for each in asked)
        for part in name.split("/")
    )


def _natural(file: File) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", file.path)]


def _loose(root: str, files: list[File], table: Table, is_single: bool = False) -> Listing:
    for file in files:
        if not format_of(file.path):
            raise SourceError(
                f"Cannot tell the format of {file.path.rpartition('/')[2]}. healthlib reads {', '.join(_FORMATS)}, "
                "and text with .gz added. Rename the file, or narrow the pattern."
            )
    if len({format_of(file.path) == PARQUET for file in files}) > 1:
        raise SourceError(f"{table.address} matches Parquet and other files. End the pattern with .parquet.")
    modified = max(filter(None, (file.modified for file in files)))
    if is_single:
        return Listing(root, files, modified, is_single=True)
    project = f"{table.folder.absolute().as_posix()}/"
    values = [dict(_partitions(file.path.removeprefix(project))) for file in files]
    names = list(dict.fromkeys(name for each in values for name in each))
    types = {name: _type_of({value for each in values if (value := each.get(name))}) for name in names}
    files = [replace(file, partitions=each) for file, each in zip(files, values, strict=True)]
    return _with_day(Listing(root, files, modified, types))


def _with_day(listing: Listing) -> Listing:
    """year=/month=/day= gives the column `date`."""
    names = set(map(fold, listing.partition_types))
    if not {"year", "month", "day"} <= names or DAY_COLUMN in names:
        return listing
    files = [replace(x, partitions={**x.partitions, DAY_COLUMN: _day_of(x.partitions)}) for x in listing.files]
    return replace(listing, files=files, partition_types=listing.partition_types | {DAY_COLUMN: "DATE"})


def _partitions(path: str) -> Iterator[tuple[str, str | None]]:
    for folder in path.split("/")[:-1]:
        name, mark, value = map(unquote, folder.partition("="))
        if name and mark:
            yield name, None if value in ("", "NULL", "__HIVE_DEFAULT_PARTITION__") else value


def _day_of(partitions: Mapping[str, str | None]) -> str | None:
    parts = {fold(name): value for name, value in partitions.items()}
    with suppress(ValueError, OverflowError):
        return str(date(*(int(parts.get(name) or "") for name in ("year", "month", "day"))))
    return None


def _type_of(values: set[str]) -> str:
    """One folder such as dt=unknown does not turn the others' days into text. Its rows have no day."""
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", each) for each in values):
        return "BIGINT"
    times = [found for each in values if (found := re.fullmatch(r"\d{4}-\d\d-\d\d([ T]\d\d:[\d:.]+)?", each))]
    return "VARCHAR" if 2 * len(times) <= len(values) else "TIMESTAMP" if any(x[1] for x in times) else "DATE"


def _lake_at(store: Store, folder: str) -> str | None:
    for kind, name, pattern in (("delta", "_delta_log", "*"), ("iceberg", "metadata", "*.metadata.json*")):
        with suppress(DeniedError):  # the right to read may end at the table's own folder
            if store.matches(f"{folder}/{name}", pattern):
                return kind
    return None


def _lake_around(store: Store, root: str, pattern: str, found: list[File]) -> Listing | None:
    """A lake table keeps the files that it has replaced, so they are never read without its log."""
    data = [file.path.removeprefix(f"{root}/") for file in found if format_of(file.path) == PARQUET]
    if found and not data:
        return None
    folder = root
    while folder and not folder.endswith("/"):
        if kind := _lake_at(store, folder):
            whole, wanted = _snapshot(store, kind, folder), f"{root}/".replace("[", "[[]") + (pattern or "*")
            if not (files := [file for file in whole.files if fnmatchcase(file.path, wanted.replace("**/", "*"))]):
                raise MissingTableError(f"None of those files is in {whole.lake}. Give {folder} as the file.")
            return replace(whole, files=files)
        folder = folder.rpartition("/")[0]
    below = {str(each) for name in data for each in PurePosixPath(name).parents if each.name}
    if below and is_bucket(root):  # one listing, in place of two requests for each folder
        every = store.matches(root, "**/*") if pattern else found
        below &= {file.path.removeprefix(f"{root}/").rsplit("/", 2)[0] for file in every if _LOG.search(file.path)}
    for name in sorted(below):
        if kind := _lake_at(store, f"{root}/{name}"):
            raise SourceError(
                f"{root}/{name} is a table in {kind.title()} format, which is read through its log. "
                "Give that folder as the file, by itself."
            )
    return None


def _snapshot(store: Store, kind: str, root: str, *metadata: str) -> Listing:
    return _with_day(import_module(f"{__package__}.lakes.{kind}").snapshot(store, root, *metadata))
