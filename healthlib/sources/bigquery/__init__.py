"""BigQuery as a source."""

from collections.abc import Callable

from pydantic import Field

from healthlib.config.engines import Address, Engine
from healthlib.config.sections import Name
from healthlib.config.settings import SourceSettings
from healthlib.errors import ConfigError

_EXAMPLE = "bigquery://project/dataset/table"


class Settings(SourceSettings):
    bigquery: Name
    billing_project: Name | None = None
    location: Name | None = None
    labels: dict[str, str] = Field(default_factory=dict)


def _parse(where: str) -> Address | None:
    if not where.lower().startswith("bigquery://"):
        return None
    address = where.partition("://")[2].strip("/")
    parts = address.split("/") if "/" in address else address.rsplit(".", 2)
    if len(parts) == 2 and "." in parts[1]:
        parts[1:] = parts[1].split(".", 1)
    if len(parts) not in (2, 3) or not all(parts):
        raise ConfigError(f"Write a BigQuery table as {_EXAMPLE}. The table may be a pattern.")
    return Address(parts[0], parts[0], container=parts[1], table=parts[2] if parts[2:] else None)


def _from_dbt(target: Callable[[str], str | None]) -> dict[str, str | None]:
    project = target("project") or target("database")
    return {"bigquery": project, "billing_project": target("execution_project"), "location": target("location")}


ENGINE = Engine(
    "bigquery",
    "BigQuery",
    "bigquery",
    "BigQuerySource",
    _EXAMPLE,
    Settings,
    _parse,
    metered=True,
    from_dbt=_from_dbt,
    dbt_merges=True,
)
