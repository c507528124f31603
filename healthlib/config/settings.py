"""The keys of healthlib.toml, as they are written."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, model_validator

from healthlib.config import values
from healthlib.config.engines import Engine, engines
from healthlib.config.values import Limit
from healthlib.errors import nearest
from healthlib.model.catalogue import EXACT, PUBLIC, Unit
from healthlib.model.checks import check_title
from healthlib.model.days import DAILY, Period

EVERY = "*"


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _path(text: str) -> str:
    if re.search(r"[\x00-\x1f]", text):
        raise ValueError("a backslash in the path was read as an escape. Use forward slashes or 'single quotes'")
    if values.is_address(text):
        remote = " or ".join(each.name for each in engines() if not each.local)
        raise ValueError(f"must be a path, not an address. A database goes under [sources], as {remote}")
    return text.replace("\\", "/")


def _file(text: str) -> str:
    text = values.as_bucket(text)
    if not values.is_bucket(text):
        return _path(text)
    if not re.fullmatch(r"\w+://[\w.-]+(/[^\x00-\x1f]*)?", text) or re.search(r"\?[\w-]+=", text):
        raise ValueError("must be written like s3://bucket/folder. Keys and tokens belong in the environment")
    return text


def _variable(name: str) -> str:
    # The value is not repeated: people paste the secret URL here.
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError("must be the name of an environment variable, such as SLACK_WEBHOOK_URL, not its value")
    return name


def _url(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s<>|]+", text):
        raise ValueError("must be an address that starts with http:// or https://")
    return text.rstrip("/")


def _limit(value: object) -> Limit:
    return value if isinstance(value, Limit) else values.parse_limit(str(value))


def _share(value: object) -> object:
    parsed = values.parse_number(value) if isinstance(value, str) else None
    return value if parsed is None else float(parsed)


def _sensitivities(value: object) -> dict[str, float]:
    levels = value if isinstance(value, dict) else {EVERY: value}
    flat: dict[str, float] = {}
    for name, level in levels.items():
        if isinstance(level, dict):  # TOML reads an unquoted amount.mean as a nested table
            flat |= {f"{name}.{inner}": each for inner, each in _sensitivities(level).items()}
        else:
            flat[name] = values.parse_sensitivity(level)
    return flat


def _country(code: str) -> str:
    import holidays  # slow to import, and few tables set it

    country, _, region = code.strip().upper().partition("-")
    known = holidays.list_supported_countries()
    if country not in known:
        raise ValueError(f'\'{code}\' is not a country code. Write one like "US", or "DE-BY" with a region')
    if region and region not in known[country]:
        raise ValueError(f"{country} has no region '{region}'. {nearest(region, known[country])}")
    return code.strip().upper()


def _period(text: str) -> str:
    return Period.parse(text).name


def _day(value: object) -> object:
    # Left to itself, pydantic would read a number as seconds since 1970.
    with suppress(ValueError):
        return date.fromisoformat(str(value).strip())
    raise ValueError("this must be a day, written like 2026-02-25")


def _amount(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError('must be an amount, or a share such as "30%"')
    return value


def _references(value: object) -> object:
    if not isinstance(value, dict) or not all(isinstance(each, str) and "." in each for each in value.values()):
        raise ValueError('write each column with a table and its column, as { customer_id = "customers.id" }')
    return value


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
Name = Annotated[str, Field(min_length=1)]
Reference = Annotated[Name, AfterValidator(values.composed)]  # the name of a source or a table in this file
References = Annotated[tuple[Reference, ...], BeforeValidator(_listed)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_listed)]
FilePath = Annotated[str, Field(min_length=1), AfterValidator(_path)]
Variable = Annotated[str, AfterValidator(_variable)]
Url = Annotated[str, AfterValidator(_url)]
Zone = Annotated[str, AfterValidator(values.parse_zone)]
Duration = Annotated[timedelta, BeforeValidator(values.parse_duration)]
Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]
Placeholders = Annotated[tuple[bool | int | float | str | datetime | date, ...], BeforeValidator(_listed)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @classmethod
    def known_keys(cls) -> list[str]:
        return list(cls.model_fields)

    def _one_of(self, *names: str) -> str:
        given = [name for name in names if getattr(self, name) is not None]
        if len(given) != 1:
            raise ValueError(f"set exactly one of {', '.join(names)}")
        return given[0]


class HistorySettings(Section):
    path: FilePath = "data/history.duckdb"
    bigquery: Name | None = None
    location: Name | None = None
    wait: Duration = timedelta(seconds=20)

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.bigquery and "path" in self.model_fields_set:
            raise ValueError("set path or bigquery, not both")
        return self


class SlackSettings(Section):
    webhook_env: Variable = "SLACK_WEBHOOK_URL"
    owner: Name | None = None
    remind_after: Duration | None = None
    heartbeat_env: Variable = "HEALTHLIB_HEARTBEAT_URL"
    timeout: Duration = timedelta(seconds=10)


class ChannelSettings(Section):
    url_env: Variable  # it holds an Apprise URL
    tables: References = ()  # these are told here too, whatever their `notify`


class DashboardSettings(Section):
    public: bool = False
    viewers: Names = ()
    editors: Names = ()


class AiSettings(Section):
    endpoint: Url
    model: Name
    api_key_env: Variable | None = None
    timeout: Duration = timedelta(minutes=2)


class SourceSettings(Section):
    """Each engine's subclass adds its keys. The one that bears the engine's name holds the address."""

    timeout: Duration = timedelta(minutes=30)

    @property
    def engine(self) -> Engine:
        return next(each for each in engines() if each.settings is type(self))

    @property
    def address(self) -> str:
        return str(getattr(self, self.engine.name))

    @classmethod
    def known_keys(cls) -> list[str]:
        return list(dict.fromkeys(key for each in engines() if each.settings for key in each.settings.model_fields))

    @model_validator(mode="wrap")
    @classmethod
    def _of_its_engine(cls, raw: Any, validate: Callable[[Any], "SourceSettings"]) -> "SourceSettings":
        if cls is not SourceSettings or not isinstance(raw, dict):
            return validate(raw)
        known = cls.known_keys()
        validate({key: value for key, value in raw.items() if key not in known})  # refuses each
        kinds = {each.name: each.settings for each in engines() if each.settings}
        if len(named := [kind for name, kind in kinds.items() if name in raw]) != 1:
            raise ValueError(f"set exactly one of {', '.join(kinds)}")
        if stray := min(raw.keys() - named[0].model_fields.keys(), default=None):
            owners = [each.title for each in engines() if each.settings and stray in each.settings.model_fields]
            raise ValueError(f"{stray} is only for a {' or '.join(owners)} source")
        return named[0].model_validate(raw)


class Versions(Section):
    """How a slowly changing dimension keeps the versions of each thing."""

    of: Annotated[Names, Field(min_length=1)]
    start: Name | None = None
    end: Name | None = None
    current: Name | None = None  # a flag. Without one, a row is current until it has an end

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.of, *filter(None, (self.start, self.end, self.current)))

    @property
    def written(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.start) != bool(self.end) or not (self.end or self.current):
            raise ValueError("set start and end, or current, or all three")
        return self


class TableKeys(Section):
    """Some keys of a table, as under `[defaults]`."""

    file: Annotated[Name, AfterValidator(_file)] | None = None
    source: Reference | None = None
    table: Name | None = None
    time_column: Name | None = None
    period: Annotated[str, AfterValidator(_period)] = "day"  # as a sentence calls it: "fortnight" for "2 weeks"
    week_start: Annotated[Weekday, BeforeValidator(_lower)] = "monday"
    period_start: Annotated[date, BeforeValidator(_day)] | None = None
    timezone: Zone | None = None
    where: Name | None = None
    columns: Names = ()
    key: Names = ()
    versions: Versions | None = None
    segments: Names | None = None  # by default, chosen among the categories
    references: Annotated[dict[Name, Reference], BeforeValidator(_references)] = Field(default_factory=dict)
    placeholders: dict[str, Placeholders] = Field(default_factory=dict)
    keep_values: Names = ()
    private: Names = ()
    approximate: bool | Names = False
    until: Annotated[date, BeforeValidator(_day), Field(ge=date(1000, 1, 1))] | None = None
    profile: bool = True
    partition_slack_days: Annotated[int, Field(ge=0, le=3660)] | None = None
    # Reading a file
    date_format: Name | None = None
    decimal: Literal[".", ","] | None = None
    delimiter: Name | None = None
    quote: Literal['"', "'"] | None = None
    escape: Literal['"', "'", "\\"] | None = None
    null_values: Names | None = None
    header_row: Annotated[int, Field(ge=0)] | None = None
    sheet: Name | None = None
    # When to judge
    due: Annotated[time, BeforeValidator(values.parse_clock)] | None = None
    settle_days: Annotated[int, Field(ge=0, le=60)] = 0
    max_age: Duration | None = None
    freshness: Annotated[Literal["column", "modified"], BeforeValidator(_lower)] | None = None
    freshness_column: Name | None = None
    shard: Annotated[Literal["today", "yesterday", "first_of_month"], BeforeValidator(_lower)] | None = None
    # The automatic monitoring
    auto: bool = True
    sensitivity: Annotated[dict[str, float], BeforeValidator(_sensitivities)] = Field(default_factory=dict)
    ignore: Names = ()
    holidays: Annotated[str, AfterValidator(_country)] | None = None
    # Its place in a pipeline
    tags: References = ()
    upstream: References = ()
    exposures: Names = ()  # the dashboards and applications that read it
    # Who hears
    notify: References = ()
    webhook_env: Variable | None = None
    owner: Name | None = None


class TableSettings(TableKeys):
    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if values.is_address(self.table or ""):
            raise ValueError("table must be a table's name, not an address. A database goes under [sources]")
        if self._one_of("file", "source") == "file" and self.table:
            raise ValueError("table goes with source, not with file")
        if self.period != "day" and not self.time_column:
            raise ValueError(f'period = "{self.step.setting}" needs a time_column')
        if self.week_start != "monday" and self.period != "week":
            raise ValueError('week_start goes with period = "week". A longer period takes period_start')
        if self.period_start and self.step.length == 1:
            raise ValueError("period_start goes with a period of several weeks or months, such as a quarter")
        if self.period_start and self.step.start(self.period_start) != self.period_start:
            raise ValueError(f"period_start must be the first of a month, as a {self.period} is made of whole months")
        if self.versions and self.time_column:
            raise ValueError("versions are compared across the whole table. Remove time_column, or versions")
        return self

    @property
    def step(self) -> Period:
        """What a "day" of this table is: the period that it is measured and judged by."""
        if self.period == "day":
            return DAILY
        period = Period(self.period, get_args(Weekday).index(self.week_start))
        return period.beginning(self.period_start) if self.period_start else period


class DbtSettings(Section):
    manifest: FilePath = "target/manifest.json"
    source: Reference | None = None  # by default, the connection in profiles.yml
    select: References = ()
    exclude: References = ()
    target: Name | None = None
    profiles_dir: FilePath | None = None


class Jump(Section):
    """Fires when the rate is above `multiplier * baseline + margin`."""

    multiplier: Annotated[float, Field(gt=0)] = 2.0
    margin: Share = 0.02
    days: Annotated[int, Field(ge=1, le=365)] = 28


class Check(Section):
    name: Reference | None = None
    table: Reference | None = None
    column: Name | None = None
    metric: Annotated[str, BeforeValidator(_lower)] | None = None
    alert_if: Annotated[Limit, BeforeValidator(_limit)] | None = None
    drop: Annotated[int | float | str, BeforeValidator(_amount)] | None = None
    jump: Jump | None = None
    min_rows: Annotated[int, Field(ge=0)] = 0
    since: Annotated[date, BeforeValidator(_day)] | None = None
    warn_only: bool = False
    source: Reference | None = None
    sql: Name | None = None
    timeout: Duration = timedelta(minutes=2)

    @property
    def rule(self) -> str:
        """`sql`, `limit`, `drop` or `jump`."""
        return "sql" if self.sql else self._one_of("alert_if", "drop", "jump").replace("alert_if", "limit")

    @property
    def title(self) -> str:
        """The name that findings and mutes know this check by."""
        return check_title(self.name) if self.name else self.rule

    @property
    def drop_size(self) -> tuple[float, bool]:
        """The fall that fires, and whether it is a share of the day before."""
        text = str(self.drop).strip()
        amount, relative = values.parse_number(text), text.endswith("%")
        if amount is None or amount <= 0 or (relative and amount > 1):
            raise ValueError(f"drop = '{text}' must be an amount above 0, or a share up to 100% such as \"30%\"")
        return float(amount), relative

    @model_validator(mode="before")
    @classmethod
    def _usual_metric(cls, raw: Any) -> Any:
        if isinstance(raw, dict) and "metric" not in raw and "sql" not in raw:
            if "jump" in raw:
                return {**raw, "metric": "null_rate"}
            if "drop" in raw and "column" not in raw:
                return {**raw, "metric": "row_count"}
        return raw

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.name in ("auto", "freshness"):
            raise ValueError(f"'{self.name}' is the name of a built-in check. Choose another")
        if self.sql:
            self._validate_query()
        else:
            self._validate_metric()
        return self

    def _validate_query(self) -> None:
        if self.metric or self.drop is not None or self.jump or self.min_rows or self.since or not self.alert_if:
            raise ValueError("a check with sql takes alert_if, and no metric, drop, jump or min_rows, nor since")
        if not self.name:
            raise ValueError("a check with sql needs a name")
        if not (self.source or self.table):
            raise ValueError("a check with sql needs a source or a table to run against")

    def _validate_metric(self) -> None:
        if not (self.table and self.metric) or self.source:
            raise ValueError("a check needs a table and a metric, or else a source and sql")
        if not (metric := PUBLIC.get(self.metric)):
            raise ValueError(f"there is no metric '{self.metric}'. {nearest(self.metric, PUBLIC)}")
        if bool(metric.kinds) != bool(self.column):
            raise ValueError(
                f"{metric.name} {'needs a column' if metric.kinds else 'is for whole rows: remove column'}"
            )
        if self.rule == "jump" and metric.unit is not Unit.SHARE:
            raise ValueError(f"jump is for a rate such as null_rate. For {metric.name}, use drop or alert_if")
        if self.rule == "drop":
            amount, relative = self.drop_size
            if not relative and amount < 1 and metric.unit is Unit.COUNT:
                raise ValueError(f'drop = {self.drop} is less than one. For a share, write "{100 * amount:g}%"')
        if limit := self.alert_if:
            if limit.text == values.ANY_ROWS:
                raise ValueError('alert_if = "any rows" goes with sql')
            if not isinstance(limit.bound, Decimal):
                if metric.name not in EXACT:
                    raise ValueError(f"{metric.name} is a number and cannot be compared with a date")
            elif metric.unit is Unit.SHARE and not 0 <= limit.bound <= 1:
                raise ValueError(f'{metric.name} runs from 0 to 1. For a percentage, write "{limit.text}%"')
            elif metric.unit is not Unit.SHARE and limit.text.endswith("%"):
                raise ValueError(f"{metric.name} is not a rate, so its limit takes no %")


class Compare(Section):
    source: Reference
    target: Reference
    columns: dict[str, str] = Field(default_factory=dict)  # the source's name to the target's
    tolerance: Share | None = None
    warn_only: bool = False


class Settings(Section):
    timezone: Zone = "UTC"
    dashboard_url: Url | None = None
    max_bytes: ByteSize = ByteSize(100 * 10**9)
    concurrency: Annotated[int, Field(ge=1, le=32)] = 4
    tblmonit: Annotated[tuple[FilePath, ...], BeforeValidator(_listed)] = ()
    history: HistorySettings = Field(default_factory=HistorySettings)
    slack: SlackSettings = Field(default_factory=SlackSettings)
    notify: dict[Reference, ChannelSettings] = Field(default_factory=dict)
    dashboard: DashboardSettings = Field(default_factory=DashboardSettings)
    ai: AiSettings | None = None
    sources: dict[Reference, SourceSettings] = Field(default_factory=dict)
    dbt: DbtSettings | None = None
    defaults: TableKeys = Field(default_factory=TableKeys)
    tables: dict[Reference, TableSettings] = Field(default_factory=dict)
    checks: tuple[Check, ...] = ()
    compare: tuple[Compare, ...] = ()
