"""A text file's bytes, packed or not, and its text."""

import gzip
import re
import zlib
from pathlib import Path

from healthlib import phrases
from healthlib.errors import LimitError, SourceError
from healthlib.text import WESTERN, decode, guessed_encoding

MAX_MENDED_BYTES = 200_000_000  # of a file that DuckDB cannot read as it is, and that passes through memory
MAX_LINE_BYTES = 2_000_000
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how they begin

_BINARY = (*WORKBOOKS, b"PAR1", b"\x1f\x8b")  # Parquet and gzip


def is_packed(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def compression(file: Path) -> str:
    return f"compression = '{'gzip' if is_packed(file) else 'none'}'"


def read_bytes(file: Path, limit: int) -> bytes:
    try:
        with gzip.open(file) if is_packed(file) else file.open("rb") as stream:
            return stream.read(limit)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or "it is cut short or still being written, or is no gzip file"
        raise SourceError(f"Cannot read {file.name}: {reason}. Check the file, or export it again.") from None


def whole_text(file: Path, fault: str, encoding: str | None) -> tuple[str, str | None]:
    """Its text, and its encoding if that is not Unicode. `fault` is why DuckDB refused the file."""
    if len(raw := read_bytes(file, MAX_MENDED_BYTES + 1)) > MAX_MENDED_BYTES:
        line = re.search(r"(?i)line:? (\d+)", fault)
        raise LimitError(
            f"{file.name} is over {phrases.size(MAX_MENDED_BYTES)}, so it must be plain UTF-8 with one kind of line "
            f"end, no title and the same cells in every row. {f'Line {line[1]}' if line else 'It'} is not. "
            "Export it that way, or as Parquet."
        )
    text, other = decode(raw, "utf_8"), None
    if text is None:
        text = decode(raw, other := encoding or guessed_encoding(raw))
    if text is None or raw.startswith(_BINARY) or "\0" in text.partition("\n")[0]:
        raise SourceError(
            f"{file.name} is not text, or its encoding is none of UTF-8, UTF-16 and {other or WESTERN}. "
            "Give it the ending of its format, set encoding (--encoding for add), or save it as UTF-8."
        )
    return text, other
