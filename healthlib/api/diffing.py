"""`healthlib.diff`."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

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
    config: str | Path | None = None,
    **choices: Any,
) -> Diff:
    """What differs between two pandas or Arrow frames, or whatever `healthlib diff` takes, with the same options.

    Where there is one pair of tables, it raises if they cannot be compared. `key=[]` says that there is none.
    """
    if unknown := [name for name in choices if name not in OF_A_DIFF]:
        raise ConfigError(f"There is no option '{unknown[0]}'. {nearest(unknown[0], OF_A_DIFF)}")
    with tempfile.TemporaryDirectory(prefix="healthlib-") as folder, in_python_terms():
        sides = [str(saved(x, Path(tempfile.mkdtemp(dir=folder))) if is_frame(x) else x) for x in (old, new)]
        tables, sources = ([given] if isinstance(given, str) else given for given in (table, source))
        found = diffing.diff(sides[0], sides[1], tables, as_choices(choices | {"key": key}), sources, as_config(config))
        if len(found.tables) == 1 and (error := found.tables[0].error):
            raise SourceError(error)
    if is_frame(old) or is_frame(new):  # the SQL would read a file that is gone
        return replace(found, tables=[replace(each, table="frame", sql=None) for each in found.tables])
    return found
