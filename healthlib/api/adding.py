"""`healthlib.add`."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from healthlib.api.arguments import Day, as_config, as_day, as_key, in_python_terms
from healthlib.tasks.add import adding


def add(
    where: str | Path,
    *,
    table: str | None = None,
    name: str | None = None,
    time_column: str | None = None,
    period: str | None = None,
    whole: bool = False,
    key: str | Sequence[str] | None = None,
    until: Day | None = None,
    live: bool = False,
    timezone: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    delimiter: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    location: str | None = None,
    billing_project: str | None = None,
    source: str | None = None,
    select: str | Sequence[str] | None = None,
    config: str | Path | None = None,
    now: datetime | str | None = None,
) -> adding.AddReport:
    """Watch a table, as `healthlib add` does. The arguments are its options, and `key=[]` is `--no-key`.

    If no table can be added, it raises and leaves the config as it was. Otherwise `failed` lists those left out.
    """
    choices = adding.Choices(
        table=table,
        name=name,
        time_column=time_column,
        period=period,
        whole=whole,
        key=as_key(key),
        until=as_day(until),
        live=live,
        timezone=timezone,
        date_format=date_format,
        decimal=decimal,
        delimiter=delimiter,
        header_row=header_row,
        sheet=sheet,
        location=location,
        billing_project=billing_project,
        source=source,
        select=as_key(select) or (),
    )
    with in_python_terms():
        return adding.add(str(where), choices, as_config(config), now)
