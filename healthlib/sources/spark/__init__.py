"""Spark as a source, through Spark Connect."""

import os
import re
from collections.abc import Callable
from urllib.parse import unquote

from pydantic import Field

from healthlib.config.engines import Address, Engine
from healthlib.config.sections import Name
from healthlib.config.settings import SourceSettings
from healthlib.errors import ConfigError

EXAMPLE = "sc://host:15002"

_URL = re.compile(r"sc://(?P<server>[^/;]*)/?(?P<table>[^;]*)(?P<options>.*)", re.IGNORECASE | re.DOTALL)
# Any option that Spark does not know is sent as a header, and gateways take credentials that way.
_SECRET = re.compile(r";(?P<key>[\w-]*(?:token|secret|password|key|authorization)[\w-]*)=(?P<value>[^;]+)", re.I)


class Settings(SourceSettings):
    spark: Name = Field(repr=False)


def _parse(where: str) -> Address | None:
    """Spark's own URL has no path, so a table can stand there."""
    if not (url := _URL.fullmatch(where)):
        return None
    if "@" in url["server"]:
        raise ConfigError(f"Spark Connect takes no user or password before its host. Write {EXAMPLE}/;token=...")
    text, table = f"sc://{url['server']}{'/' * bool(url['options'])}{url['options']}", unquote(url["table"]).strip("/")
    table = table if "`" in table else table.replace("/", ".")
    return Address(text, "spark", table=table or None, passwords=list(_SECRET.finditer(text)))


def _server(address: str) -> list[object]:
    url = _URL.fullmatch(address)
    return [url and url["server"].lower().removesuffix(":15002")]


def _from_dbt(target: Callable[[str], str | None]) -> dict[str, str | None]:
    """Only dbt's method `session` can use Spark Connect. The host and port of the others are a Thrift server's."""
    return {"spark": target("server_side_parameters/spark.remote") or os.environ.get("SPARK_REMOTE")}


ENGINE = Engine(
    "spark", "Spark", "spark", "SparkSource", EXAMPLE, Settings, _parse, _server, modified=None, from_dbt=_from_dbt
)
