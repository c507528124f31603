"""A DataFrame as a file that a source can read."""

from pathlib import Path

import pandas as pd

from healthlib.errors import ConfigError


def flat(frame: pd.DataFrame) -> pd.DataFrame:
    """With an index that means something as columns, and with names that are text."""
    own = any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex)
    repeats = not set(frame.index.names).isdisjoint(frame.columns)
    flat = frame.reset_index(drop=repeats or not own)
    return flat.set_axis([str(name) for name in flat.columns], axis="columns")


def saved(frame: pd.DataFrame, folder: Path) -> Path:
    path = folder / "data.parquet"
    if frame.columns.empty:
        raise ConfigError("The DataFrame has no columns. Check the step that builds it.")
    try:
        frame.to_parquet(path, index=False)
    except (ValueError, TypeError, NotImplementedError, OverflowError) as error:
        raise ConfigError(
            f"The DataFrame cannot be measured: {error.args[-1]}. Give each column one type and a name of its own."
        ) from None
    return path
