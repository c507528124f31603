"""The options of `add`, listed once. The commands, the Python API and the page are all built from this list."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from datetime import date
from enum import StrEnum
from typing import Any

from healthlib.errors import ConfigError, nearest
from healthlib.model.days import Period, parse_day


class Group(StrEnum):
    MAIN = "Table"
    SHAPE = "Days, key and privacy"
    FILE = "How a file is read"
    BIGQUERY = "BigQuery"
    DBT = "dbt project"


@dataclass(frozen=True)
class Option:
    group: Group
    label: str  # of its field on the page
    metavar: str
    help: str
    kind: type  # `list` for one that may be repeated
    is_key: bool  # it is written to the table's section as it is


def _option(group: Group, label: str, metavar: str, text: str, kind: type = str, is_key: bool = False) -> Any:
    default = False if kind is bool else () if kind is list else None
    return field(default=default, metadata={"option": Option(group, label, metavar, text, kind, is_key)})


def _key(group: Group, label: str, metavar: str, text: str, kind: type = str) -> Any:
    return _option(group, label, metavar, text, kind, is_key=True)


@dataclass(frozen=True)
class Choices:
    """What the user has decided. The rest is worked out from the data."""

    table: str | None = _option(Group.MAIN, "Table", "T", "The table, or a pattern such as 'orders_*'.")
    name: str | None = _option(Group.MAIN, "Name", "N", "The table's name in the config.")
    time_column: str | None = _option(Group.MAIN, "Time column", "C", "The column that gives a row its day.")
    whole: bool = _option(Group.MAIN, "No time column", "", "No time column: measure all rows once a day.", bool)
    period: str | None = _option(
        Group.SHAPE, "Period", "P", "What is judged: day, week, month, quarter, year or '2 weeks'."
    )
    timezone: str | None = _key(Group.SHAPE, "Time zone", "ZONE", "Where its days begin: Europe/Berlin.")
    until: date | None = _option(Group.SHAPE, "Last day", "DAY", "The last day of ended data: 2026-03-31.", date)  # noqa: RUF009
    live: bool = _option(Group.SHAPE, "Still loading", "", "Never take the data to have ended.", bool)
    key: tuple[str, ...] = _option(Group.SHAPE, "Key", "C", "A column of the key.", list)
    no_key: bool = _option(Group.SHAPE, "No key", "", "Do not look for a key or versions.", bool)
    private: tuple[str, ...] = _key(Group.SHAPE, "Private", "C", "A column whose values are never kept.", list)
    keep_values: tuple[str, ...] = _key(Group.SHAPE, "Keep values", "C", "A column whose values are kept.", list)
    date_format: str | None = _key(Group.FILE, "Date format", "F", "How dates are written: %d/%m/%Y.")
    decimal: str | None = _key(Group.FILE, "Decimal mark", "MARK", "A file's decimal mark: . or ,")
    delimiter: str | None = _key(Group.FILE, "Separator", "MARK", "A file's separator: ; or tab.")
    header_row: int | None = _key(Group.FILE, "Header row", "N", "The row with a file's column names; 0 for none.", int)
    sheet: str | None = _key(Group.FILE, "Sheet", "NAME", "The sheet of a workbook.")
    encoding: str | None = _key(Group.FILE, "Encoding", "NAME", "Of a file that is not UTF-8: shift_jis.")
    location: str | None = _option(Group.BIGQUERY, "Location", "L", "BigQuery's location, such as EU.")
    billing_project: str | None = _option(Group.BIGQUERY, "Billing project", "P", "The project that pays.")
    source: str | None = _option(Group.DBT, "Source", "NAME", "dbt: this source, and not profiles.yml.")
    select: tuple[str, ...] = _option(Group.DBT, "Select", "P", "dbt: a pattern or tag:NAME.", list)

    def __post_init__(self) -> None:
        if self.whole and (self.time_column or self.until or self.period):
            raise ConfigError(
                "--whole measures all rows as they are now, so it takes no --time-column, --period or --until."
            )
        try:
            Period.parse("day" if self.period is None else self.period)
        except ValueError as error:
            raise ConfigError(f"--period: {error}.") from None
        if self.live and self.until:
            raise ConfigError("Choose --until or --live, not both.")
        if self.key and self.no_key:
            raise ConfigError("Choose --key or --no-key, not both.")

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Choices":
        """From the loose forms that people give: a day as text, one name for a list, and None for nothing."""
        if unknown := [name for name in given if name not in OPTIONS]:
            raise ConfigError(f"There is no option '{unknown[0]}'. {nearest(unknown[0], OPTIONS)}")
        return cls(**{name: _read(OPTIONS[name].kind, value) for name, value in given.items() if value is not None})

    @property
    def source_keys(self) -> dict[str, str]:
        return {key: value for key in ("location", "billing_project") if (value := getattr(self, key))}

    @property
    def keys(self) -> dict[str, Any]:
        """For the config. None is left out."""
        given = {name: getattr(self, name) for name, option in OPTIONS.items() if option.is_key}
        return {name: list(value) or None if isinstance(value, tuple) else value for name, value in given.items()}


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Choices)}
OF_A_DIFF = (
    *("key", "no_key", "time_column", "timezone", "private", "keep_values"),
    *(name for name, option in OPTIONS.items() if option.group in (Group.FILE, Group.BIGQUERY)),
)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def respelt(message: str, spell: Callable[[str], str]) -> str:
    """Errors name options by their flags, or as keys of the config. Other fronts have other names for them."""
    keys = "|".join(name for name, option in OPTIONS.items() if option.is_key)
    message = re.sub(rf"\b([Ss]et )({keys})\b( \(--[\w-]+ for add\))?", lambda key: key[1] + flag(key[2]), message)
    flags = "|".join(map(flag, OPTIONS))
    return re.sub(rf"(?<![\w-])({flags})(?![\w-])", lambda found: spell(found[0][2:].replace("-", "_")), message)


def _read(kind: type, value: Any) -> Any:
    if kind is list:
        return (value,) if isinstance(value, str) else tuple(value)
    if kind is date:
        return parse_day(value) if isinstance(value, str) else date(value.year, value.month, value.day)
    return value
