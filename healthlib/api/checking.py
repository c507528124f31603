"""`healthlib.check`."""

import tempfile
from datetime import datetime
from pathlib import Path

from healthlib.api.arguments import as_config, in_python_terms
from healthlib.api.frames import Data, is_frame, saved
from healthlib.tasks.batch import checking
from healthlib.tasks.batch.report import BatchReport
from healthlib.tasks.context import Monitor


def check(
    data: Data,
    like: str,
    *,
    table: str | None = None,
    partial: bool | None = None,
    rebuild: bool | None = None,
    date_format: str | None = None,
    config: str | Path | None = None,
    now: datetime | str | None = None,
) -> BatchReport:
    """Judge a pandas or Arrow frame, or whatever `healthlib check` takes. True if the batch may be published."""
    with tempfile.TemporaryDirectory(prefix="healthlib-") as folder, in_python_terms():
        where = saved(data, Path(folder)) if is_frame(data) else data
        monitor = Monitor.open(as_config(config), now)
        return checking.check(monitor, str(where), like, table, partial, date_format, rebuild)
