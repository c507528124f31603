"""A table or a view in Snowflake."""

import re
from collections.abc import Collection
from datetime import UTC, date, datetime
from functools import cached_property

from healthlib.config import fingerprint
from healthlib.errors import MissingTableError, SourceError, nearest
from healthlib.model.profiles import Kind
from healthlib.sources.base import Relation, Uptime, distinct_names, find_column
from healthlib.sources.dialect import name_of
from healthlib.sources.snowflake.catalogue import Catalogue, Listed
from healthlib.sources.snowflake.client import SnowflakeSession
from healthlib.sources.snowflake.types import DIALECT, PLAIN, column_of, fields_of, shown, text_of
from healthlib.sources.warehouse import Warehouse, parts_of

# An hour of a standard warehouse
CREDITS = {size: 2**at for at, size in enumerate(("x-small", "small", "medium", "large", "x-large"))}
CREDITS |= {f"{times}x-large": 2 ** (times + 3) for times in range(2, 7)}
USUAL_IDLE = 600  # seconds, Snowflake's default


class SnowflakeSource(Warehouse[SnowflakeSession]):
    dialect = DIALECT
    session_type = SnowflakeSession
    # System functions, sequences, and SQL or a function's name in a string
    acting = re.compile(r"\b(system\$\w+|(?<=\. )nextval\b|(?:getnextval|to_query|identifier)(?= \())")

    def describe(self) -> Relation:
        table, found = self.table, self._found
        described = self._described
        own = [
            (name, name_of(row[0]), row[1])
            for name, row in zip(shown([x[0] for x in described]), described, strict=True)
        ]
        documents = {name: sql for name, sql, type_ in own if type_ in ("VARIANT", "OBJECT", "ARRAY")}
        named = [table.time_column, table.freshness_column, *table.key_columns, *table.columns, *(table.segments or ())]
        columns = distinct_names([*(column_of(*each) for each in own), *fields_of(documents, filter(None, named))])
        time = find_column(columns, table.time_column, "time_column") if table.time_column else None
        return Relation(found.sql, ".".join(found[:3]), columns, time)

    def list_tables(self, container: str | None) -> list[str]:
        """A container is a schema, a database, or both. Names are as short as the connection allows."""
        parts = parts_of(container or "", '"')
        database, schema = [None, None, *parts][-2:]
        found = self.catalogue.objects(database, schema)
        if len(parts) == 1 and not found:
            found = self.catalogue.objects(parts[0])
        taken = {name for each in found for name in each[:3]}
        short = (each[1:3] if each.database == self.session.database else each[:3] for each in found)
        return sorted(".".join(_written(name, taken) for name in names) for names in short)

    def last_modified(self) -> datetime:
        found = self._found
        if found.kind == "VIEW":
            raise SourceError("A view has no time at which its rows last changed. Set freshness_column instead.")
        times = self.run(
            f"SELECT {DIALECT.epoch[Kind.INSTANT].format('last_altered')} "
            f"FROM {name_of(found.database)}.INFORMATION_SCHEMA.TABLES "
            f"WHERE table_schema = {text_of(found.schema)} AND table_name = {text_of(found.name)}"
        )
        if not times:
            raise MissingTableError(f"Snowflake has no table '{self.table.address}' any more.")
        return datetime.fromtimestamp(times[0][0], UTC)

    def checksum(self) -> str | None:
        return self.catalogue.token(self._found)

    def table_version(self) -> str | None:
        found, where = self._found, self.table.where or "TRUE"
        version = self.version(f"SELECT 1 FROM {found.sql} WHERE ({where}\n)")
        return version and fingerprint(version, found, self._described)

    def version(self, sql: str, through: date | None = None) -> str | None:
        return self.catalogue.version(sql, self.now) if self.now else None

    def uptime(self) -> Uptime:
        size, idle = self.catalogue.warehouse() or (None, USUAL_IDLE)
        return Uptime(size, CREDITS.get((size or "").casefold(), 1), idle)

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.session, self.timeout)

    @cached_property
    def _described(self) -> list[tuple[str, str]]:
        """The name and the type of each column."""
        rows = self.run(f"DESCRIBE {'VIEW' if self._found.kind == 'VIEW' else 'TABLE'} {self._found.sql}")
        return [(row[0], row[1]) for row in rows]

    @cached_property
    def _found(self) -> Listed:
        *scope, name = parts_of(self.table.address, '"') or [("", True)]
        database, schema = [None, None, *scope][-2:]
        if len(scope) <= 2 and (found := self.catalogue.find(database, schema, name)):
            return found
        others = self.catalogue.objects(database, schema or (self.session.schema or "PUBLIC", True))
        raise MissingTableError(
            f"Snowflake has no table '{self.table.address}' that the role may see. "
            f"{nearest(name[0], shown([each.name for each in others]))} "
            "If it is there, grant USAGE on its database and schema, and SELECT on it."
        )


def _written(name: str, taken: Collection[str]) -> str:
    """In quotes only if it would else mean something else."""
    if PLAIN.fullmatch(name):
        return name.lower()
    return name_of(name) if re.search('[."]', name) or name.upper() in taken else name
