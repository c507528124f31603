"""Read a saved file through the file source, for the tests of its readers."""

from dataclasses import dataclass

from healthlib.config import from_mapping
from healthlib.sources import connect
from healthlib.sources.budget import Budget


@dataclass
class Read:
    values: dict  # by column, in the file's order. Times are text, in UTC where they have a zone
    types: dict
    notes: str


def source_of(folder, file, **settings):
    config = from_mapping({"tables": {"t": {"file": file, **settings}}}, folder / "healthlib.toml")
    return connect(config.table("t"), Budget(1))


def read(folder, content=None, file="t.csv", **settings):
    if content is not None:
        (folder / file).write_bytes(content.encode() if isinstance(content, str) else content)
    with source_of(folder, file, **settings) as source:
        relation = source.describe()
        columns = relation.columns
        picked = [f"CAST({c.sql} AS VARCHAR)" if c.kind in ("date", "datetime", "instant") else c.sql for c in columns]
        rows = source.run(f"SELECT {', '.join(picked)} FROM {relation.sql}")
    values = {column.name: [row[position] for row in rows] for position, column in enumerate(columns)}
    return Read(values, {column.name: column.type for column in columns}, " ".join(relation.notes))


def column(folder, cells, delimiter=",", **settings):
    """Read cells as the column `x`, beside a row number."""
    lines = [f"n{delimiter}x", *(f'{number}{delimiter}"{cell}"' for number, cell in enumerate(cells))]
    return read(folder, "\n".join(lines), **settings)


def ids(folder, file="t"):
    return sorted(read(folder, file=file).values["id"])
