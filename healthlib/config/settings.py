"""The keys of healthlib.toml, as they are written."""

import re
from collections.abc import Callable
from datetime import date, time, timedelta
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, model_validator

from healthlib.config import values
from healthlib.config.checks import Check, Compare, CustomMetric
from healthlib.config.engines import Engine, engines
from healthlib.config.sections import EVERY, Cells, Day, Duration, Name, Names, Reference, References, Section, listed
from healthlib.errors import nearest
from healthlib.model.days import DAILY, Period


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


def _sensitivities(value: object) -> dict[str, float]:
    levels = value if isinstance(value, dict) else {EVERY: value}
    flat: dict[str, float] = {}
    for name, level in levels.items():
        if isinstance(level, dict):  # TOML reads an unquoted amount.mean as a nested table
            flat |= {f"{name}.{inner}": each for inner, each in _sensitivities(level).items()}
        else:
            flat[name] = values.parse_sensitivity(level)
    return flat


def _encoding(name: str) -> str:
    try:
        b"a".decode(name, "replace")
    except LookupError:
        raise ValueError(f'\'{name}\' is no encoding. Write one like "shift_jis", "gbk" or "cp1251"') from None
    return name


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


def _references(value: object) -> object:
    if not isinstance(value, dict) or not all(isinstance(each, str) and "." in each for each in value.values()):
        raise ValueError('write each column with a table and its column, as { customer_id = "customers.id" }')
    return value


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
FilePath = Annotated[str, Field(min_length=1), AfterValidator(_path)]
Variable = Annotated[str, AfterValidator(_variable)]
Url = Annotated[str, AfterValidator(_url)]
Zone = Annotated[str, AfterValidator(values.parse_zone)]


class HistorySettings(Section):
    path: FilePath = "data/history.duckdb"
    postgres: Name | None = Field(default=None, repr=False)
    schema_name: Name = Field(default="healthlib", alias="schema")  # pydantic has a method of that name
    bigquery: Name | None = None
    location: Name | None = None
    wait: Duration = timedelta(seconds=20)

    @property
    def is_file(self) -> bool:
        return not (self.postgres or self.bigquery)

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if len(places := [key for key in ("path", "postgres", "bigquery") if key in self.model_fields_set]) > 1:
            raise ValueError(f"set {places[0]} or {places[1]}, not both")
        if "schema_name" in self.model_fields_set and not self.postgres:
            raise ValueError("schema goes with postgres")
        return self


class SlackSettings(Section):
    webhook_env: Variable = "SLACK_WEBHOOK_URL"
    owner: Names = ()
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
    period_start: Day | None = None
    timezone: Zone | None = None
    where: Name | None = None
    columns: Names = ()
    key: Names = ()
    versions: Versions | None = None
    segments: Names | None = None  # by default, chosen among the categories
    references: Annotated[dict[Name, Reference], BeforeValidator(_references)] = Field(default_factory=dict)
    placeholders: dict[str, Cells] = Field(default_factory=dict)
    keep_values: Names = ()
    private: Names = ()
    approximate: bool | Names = False
    until: Annotated[Day, Field(ge=date(1000, 1, 1))] | None = None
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
    encoding: Annotated[Name, AfterValidator(_encoding)] | None = None
    types: dict[str, Annotated[Literal["number", "time", "boolean", "text"], BeforeValidator(_lower)]] | None = None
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
    owner: Names = ()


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
    tests: Annotated[Literal["show", "notify", "off"], BeforeValidator(_lower)] = "show"  # as row rules


class Settings(Section):
    timezone: Zone = "UTC"
    dashboard_url: Url | None = None
    max_bytes: ByteSize = ByteSize(100 * 10**9)
    concurrency: Annotated[int, Field(ge=1, le=32)] = 4
    tblmonit: Annotated[tuple[FilePath, ...], BeforeValidator(listed)] = ()
    history: HistorySettings = Field(default_factory=HistorySettings)
    slack: SlackSettings = Field(default_factory=SlackSettings)
    notify: dict[Reference, ChannelSettings] = Field(default_factory=dict)
    dashboard: DashboardSettings = Field(default_factory=DashboardSettings)
    ai: AiSettings | None = None
    sources: dict[Reference, SourceSettings] = Field(default_factory=dict)
    dbt: DbtSettings | None = None
    defaults: TableKeys = Field(default_factory=TableKeys)
    tables: dict[Reference, TableSettings] = Field(default_factory=dict)
    metrics: tuple[CustomMetric, ...] = ()
    checks: tuple[Check, ...] = ()
    compare: tuple[Compare, ...] = ()
