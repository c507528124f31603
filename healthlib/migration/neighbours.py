"""Format 1 does not say which configs wrote it, and a value that the upgrade removes is gone for all of them."""

import re
from contextlib import suppress
from glob import glob
from itertools import product
from pathlib import Path

from healthlib.config import Config, Table, load
from healthlib.config.reading import read_text
from healthlib.errors import HealthlibError


def with_neighbours(config: Config) -> dict[str, Table]:
    """Its tables, and those of the configs around it that share its history and keep values."""
    tables, folder = dict(config.tables), config.folder.resolve()
    roots = product((folder, folder.parent), ("*.toml", "*/*.toml"))
    # Path.glob raises if a folder goes while it is listed.
    for file in (root / name for root, pattern in roots for name in glob(pattern, root_dir=root)):  # noqa: PTH207
        with suppress(HealthlibError, OSError):  # most such files are no configs
            if file.is_file() and "keep_values" in read_text(file) and _place(other := load(file)) == _place(config):
                for name, table in other.tables.items():
                    first = tables.get(name, table)  # format 1 has one set of records for a name
                    tables[name] = first.model_copy(update={"keep_values": (*first.keep_values, *table.keep_values)})
    return tables


def _place(config: Config) -> object:
    history = config.settings.history
    dataset = re.split("[.:/]", history.bigquery.strip("` ")) if history.bigquery else None
    return dataset or history.postgres or (config.folder / Path(history.path).expanduser()).resolve()
