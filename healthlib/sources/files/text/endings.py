"""Tell that a CSV file stops inside its last cell. The reader cannot: that line has all of its cells."""

import csv
import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from healthlib.config import Table
from healthlib.sources.files.text.csv import sniff

TAIL_BYTES = 64_000
FEWEST = 5  # cells above it, to tell their form
USUAL = 0.8  # of them have that form

_SUFFIXES = (".csv", ".tsv", ".txt")
_NUMBER = re.compile(r"[-+]?\d*(?:[.,](\d*))?")


def cut_files(batch: Table) -> Iterator[str]:
    """A message for each local file of a batch that has no last line end, and a last cell that looks unfinished."""
    if not batch.file:
        return
    place = batch.folder / batch.address
    matches = [place] if place.exists() else map(Path, glob.glob(str(place), recursive=True))  # noqa: PTH207
    for path in (path for match in matches for path in (match, *match.rglob("*"))):
        if path.suffix.lower() in _SUFFIXES and path.is_file() and _is_unfinished(_last_cells(path, batch)):
            yield (
                f"{path.name} seems to be cut short inside its last value. "
                "If it is being written, run again later. If it is whole, end it with a line end."
            )


def _last_cells(path: Path, batch: Table) -> list[str]:
    """The last cell of each of the last lines. There are none if the file ends with a line end."""
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - TAIL_BYTES, 0))
        text = stream.read().decode(errors="replace").replace("\0", "")
    if text.endswith(("\n", "\r", '"')):
        return []
    lines = text.splitlines()[1:]  # the first is the header, or a part of a line
    rows = list(csv.reader(lines, delimiter=sniff("\n".join(lines), batch).delimiter))
    return [row[-1].strip() for row in rows if row and len(row) == len(rows[-1])]


def _is_unfinished(cells: Sequence[str]) -> bool:
    """Whether the last has fewer decimals than nearly all above it, or is shorter where all have one width."""
    if len(cells) <= FEWEST:
        return False
    *above, last = cells
    if not last:
        return all(above)
    filled = [cell for cell in above if cell]
    if number := _NUMBER.fullmatch(last):
        decimals = [len(match[1] or "") for match in map(_NUMBER.fullmatch, filled) if match]
        if sum(count > len(number[1] or "") for count in decimals) > USUAL * len(filled):
            return True
    return len({len(cell) for cell in filled}) == 1 and len(last) < len(filled[0])
