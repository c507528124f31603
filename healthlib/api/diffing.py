"""`healthlib.diff`."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from healthlib.api.arguments import as_choices, as_config, in_python_terms
from healthlib.api.frames import Data, is_frame, saved
from healthlib.errors import ConfigError, SourceError, nearest
from healthlib.tasks.add.choices import OF_A_DIFF
from healthlib.tasks.diff import diffing
from healthlib.tasks.diff.diffing import Diff


def diff(
    old: Data,
    new: Data,
    *,
    table: str | Sequence[str] = (),
    key: str | Sequence[str] | None = None,
    source: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    config: str | Path | None = None,
    **choices: Any,
) -> Diff:
    """What differs between two pandas or Arrow frames, or whatever `healthlib diff` takes, with the same options.

    Where there is one pair of tables, it raises if they cannot be compared. `key=[]` says that there is none.
    """
    if unknown := [name for name in choices if name not in OF_A_DIFF]:
        raise ConfigError(f"There is no option '{unknown[0]}'. {nearest(unknown[0], OF_A_DIFF)}")
    tables, sources, ignored = ([given] if isinstance(given, str) else given for given in (table, source, ignore))
    with tempfile.TemporaryDirectory(prefix="healthlib-") as folder, in_python_terms():
        options = diffing.Options(tables, sources, ignored, as_choices(choices | {"key": key}))
        found = diffing.diff(_place(old, folder), _place(new, folder), options, as_config(config))
        if len(found.tables) == 1 and (error := found.tables[0].error):
            raise SourceError(error)
    if is_frame(old) or is_frame(new):  # the SQL would read a file that is gone
        return replace(found, tables=[replace(each, table="frame", sql=None) for each in found.tables])
    return found


def _place(data: Data, folder: str) -> str:
    """An index of labels is compared as a column, though it has no name."""
    if isinstance(data, pd.DataFrame) and data.index.names == [None] and data.index.inferred_type == "string":
        data = data.rename_axis("index")
    return str(saved(data, Path(tempfile.mkdtemp(dir=folder))) if is_frame(data) else data)
