"""A table or a view in Snowflake."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from healthlib.config import match_name
from healthlib.errors import MissingTableError, QueryError, SourceError, nearest
from healthlib.model.profiles import Kind
from healthlib.sources.base import Relation, distinct_names, find_column, name_of
from healthlib.sources.snowflake.client import NotFoundError, SnowflakeSession
from healthlib.sources.snowflake.types import DIALECT, PLAIN, column_of, fields_of, shown, text_of
from healthlib.sources.warehouse import Warehouse, parts_of

Part = tuple[str, bool]  # of a name, and whether it is exact


class _Listed(NamedTuple):
    database: str
    schema: str
    name: str
    kind: str

    @property
    def sql(self) -> str:
        return ".".join(map(name_of, self[:3]))


class SnowflakeSource(Warehouse[SnowflakeSession]):
    dialect = DIALECT
    session_type = SnowflakeSession
    # System functions, sequences, and SQL or a function's name in a string
    acting = re.compile(r"\b(system\$\w+|(?<=\. )nextval\b|(?:getnextval|to_query|identifier)(?= \())")

    def describe(self) -> Relation:
        table, found = self.table, self._found
        described = self.run(f"DESCRIBE {'VIEW' if found.kind == 'VIEW' else 'TABLE'} {found.sql}")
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
        found = self._objects(parts[0], parts[1]) if len(parts) == 2 else self._objects(None, next(iter(parts), None))
        if len(parts) == 1 and not found:
            found = self._objects(parts[0])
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
        """LAST_ALTERED moves with DDL and background maintenance too. This token moves when rows are written."""
        with suppress(QueryError):  # not every kind of table has one
            return str(self.run(f"SELECT SYSTEM$LAST_CHANGE_COMMIT_TIME({text_of(self._found.sql)})")[0][0])
        return None

    @cached_property
    def _found(self) -> _Listed:
        *scope, name = parts_of(self.table.address, '"') or [("", True)]
        database = scope[0] if len(scope) > 1 else None
        schema = scope[-1] if scope else (self.session.schema or "PUBLIC", True)
        listed = self._objects(database, schema, name[0]) if len(scope) <= 2 else []
        if stored := _meant(name, [each.name for each in listed]):
            return next(each for each in listed if each.name == stored)
        known = shown([each.name for each in self._objects(database, schema)])
        raise MissingTableError(
            f"Snowflake has no table '{self.table.address}' that the role may see. {nearest(name[0], known)}"
        )

    def _objects(self, database: Part | None, schema: Part | None = None, like: str = "%") -> list[_Listed]:
        """SHOW needs no running warehouse, and its LIKE ignores letter case."""
        if not (database := database or (self.session.database and (self.session.database, True)) or None):
            raise SourceError("The connection names no database. Write the table as database.schema.table.")
        pattern = text_of(like.replace("\\", "_"))
        for spelling in dict.fromkeys([database[0] if database[1] else database[0].upper(), database[0]]):
            with suppress(NotFoundError):
                found = self.session.run(
                    f"SHOW TERSE OBJECTS LIKE {pattern} IN DATABASE {name_of(spelling)}", self.timeout
                )
                places = [found.columns.index(each) for each in ("database_name", "schema_name", "name", "kind")]
                listed = [_Listed(*(row[at] for at in places)) for row in found.rows]
                schemas = {each.schema for each in listed} - {"INFORMATION_SCHEMA"}
                return [each for each in listed if each.schema in ({_meant(schema, schemas)} if schema else schemas)]
        return []


def _meant(part: Part, stored: Collection[str]) -> str | None:
    """Without quotes, a name means its capitals, as in Snowflake. Failing that, it may be in any letter case."""
    name, is_exact = part
    if is_exact:
        return name if name in stored else None
    return name.upper() if name.upper() in stored else match_name(name, set(stored))


def _written(name: str, taken: Collection[str]) -> str:
    """In quotes only if it would else mean something else."""
    if PLAIN.fullmatch(name):
        return name.lower()
    return name_of(name) if re.search('[."]', name) or name.upper() in taken else name
