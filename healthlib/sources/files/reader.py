"""What the reader of each kind of file does."""

import glob
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from healthlib.config import Table
from healthlib.errors import SourceError
from healthlib.sources.dialect import text_of
from healthlib.sources.files.schemas import Schema


class Reader(ABC):
    def __init__(self) -> None:
        self.notes: list[str] = []
        self.unread: dict[str, str] = {}
        self.units: dict[str, str] = {}

    @abstractmethod
    def read(self, files: Mapping[Path, str]) -> dict[Path, SourceError]:
        """Take in more files, each with the format that its name gives. Returns those that cannot be read."""

    def drop_ambiguous(self, table: Table, usual: Schema) -> dict[Path, SourceError]:
        """Leave out the files whose values could mean two things, and return them."""
        return {}

    @abstractmethod
    def schemas(self, table: Table, usual: Schema) -> dict[Path, Schema]:
        """Of the files that were read. `usual` is what earlier runs found in the others."""

    @abstractmethod
    def has(self, file: Path, column: str) -> bool: ...

    @abstractmethod
    def select(self, files: Sequence[Path], schema: Schema, table: Table) -> tuple[str, dict[Path, int]]:
        """A query of their rows with these columns, FILE and ROW; and the number that FILE has for each."""

    def settings(self, table: Table) -> dict[str, object]:
        """What was guessed of how they are written, where all agree."""
        return {}


def paths_sql(files: Iterable[Path]) -> str:
    """A list for DuckDB, which would take brackets and stars in a name for a pattern."""
    return f"[{', '.join(text_of(glob.escape(str(file))) for file in files)}]"
