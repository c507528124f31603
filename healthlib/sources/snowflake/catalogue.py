"""What Snowflake holds, and whether it has changed, by statements that need no running warehouse."""

from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from healthlib.config import fingerprint, match_name
from healthlib.errors import SourceDownError, SourceError
from healthlib.sources.dialect import name_of
from healthlib.sources.reads import Part, reads
from healthlib.sources.snowflake.client import NotFoundError, SnowflakeSession
from healthlib.sources.snowflake.types import DIALECT, text_of

MAX_VIEWS = 20  # one inside another, which is Snowflake's own limit


class Listed(NamedTuple):
    database: str
    schema: str
    name: str
    kind: str

    @property
    def sql(self) -> str:
        return ".".join(map(name_of, self[:3]))


class Catalogue:
    """Each question is asked once, so a change that comes while rows are read is found by the next run."""

    def __init__(self, session: SnowflakeSession, timeout: timedelta) -> None:
        self._session, self._timeout = session, timeout
        self._answers: dict[str, list[dict[str, Any]]] = {}

    def find(self, database: Part | None, schema: Part | None, name: Part) -> Listed | None:
        listed = self.objects(database, schema or (self._session.schema or "PUBLIC", True), name[0])
        stored = _meant(name, [each.name for each in listed])
        return next((each for each in listed if each.name == stored), None)

    def objects(self, database: Part | None, schema: Part | None = None, like: str = "%") -> list[Listed]:
        """A schema at a time, as SHOW looks at no more than 10,000 objects. Its LIKE ignores letter case."""
        if not (database := database or (self._session.database and (self._session.database, True)) or None):
            raise SourceError("The connection names no database. Write the table as database.schema.table.")
        for spelling in dict.fromkeys([database[0] if database[1] else database[0].upper(), database[0]]):
            with suppress(NotFoundError):
                names = {each["name"] for each in self.ask(f"SHOW TERSE SCHEMAS IN DATABASE {name_of(spelling)}")}
                chosen = {_meant(schema, names)} if schema else names
                return [
                    Listed(each["database_name"], each["schema_name"], each["name"], each["kind"])
                    for name in sorted(names & chosen)
                    if name.upper() != "INFORMATION_SCHEMA"
                    for each in self._show("TERSE OBJECTS", like, spelling, name)
                ]
        return []

    def token(self, table: Listed) -> str | None:
        """It moves when rows are written, and not with DDL or background maintenance. Not every table has one."""
        found = self._if_allowed(f"SELECT SYSTEM$LAST_CHANGE_COMMIT_TIME({text_of(table.sql)}) AS token")
        return str(found[0]["token"]) if found and found[0]["token"] else None

    def version(self, sql: str, now: datetime, within: Listed | None = None, depth: int = 0) -> str | None:
        """It stays the same while all that a query reads does. `within` is the view that holds the query."""
        if depth > MAX_VIEWS or not (read := reads(sql, DIALECT.name)) or read.calls:
            return None
        parts: list[object] = [now.astimezone(UTC).date()] * bool(read.zones)  # the session's zone
        home = [(within.database, True), (within.schema, True)] if within else [None, None]
        for database, schema, name in read.tables:
            table = self.find(database if database[0] else home[0], schema if schema[0] else home[1], name)
            if not (version := table and self._version_of(table, now, depth)):
                return None
            parts.append(version)
        return fingerprint(*parts)

    def warehouse(self) -> tuple[str, int | None] | None:
        """The size of the session's, and the seconds after which it stops when idle. None if they are not shown."""
        own = (self._session.warehouse or "").casefold()
        found = (each for each in self._if_allowed("SHOW WAREHOUSES") if each["name"].casefold() == own)
        return next(((each["size"], int(each["auto_suspend"] or 0) or None) for each in found), None)

    def ask(self, sql: str) -> list[dict[str, Any]]:
        if sql not in self._answers:
            found = self._session.run(sql, self._timeout)
            self._answers[sql] = [dict(zip(found.columns, row, strict=True)) for row in found.rows]
        return self._answers[sql]

    def _version_of(self, table: Listed, now: datetime, depth: int) -> str | None:
        """A view's token follows its tables, but only its text shows whether it reads the clock."""
        if not (token := self.token(table)) or table.kind != "VIEW":
            return token
        views = self._show("VIEWS", table.name, table.database, table.schema)
        text = next((each["text"] for each in views if each["name"] == table.name), None)  # a secure view hides it
        inner = text and self.version(text, now, table, depth + 1)
        return fingerprint(token, text, inner) if inner else None

    def _show(self, what: str, like: str, database: str, schema: str) -> list[dict[str, Any]]:
        pattern = text_of(like.replace("\\", "_"))
        return self.ask(f"SHOW {what} LIKE {pattern} IN SCHEMA {name_of(database)}.{name_of(schema)}")

    def _if_allowed(self, sql: str) -> list[dict[str, Any]]:
        try:
            return self.ask(sql)
        except SourceDownError:
            raise
        except SourceError:
            return self._answers.setdefault(sql, [])


def _meant(part: Part, stored: Collection[str]) -> str | None:
    """Without quotes, a name means its capitals, as in Snowflake. Failing that, it may be in any letter case."""
    name, is_exact = part
    if is_exact:
        return name if name in stored else None
    return name.upper() if name.upper() in stored else match_name(name, set(stored))
