"""A record's fields as typed columns. A field that holds several values is one column of JSON text."""

import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection, Sequence
from dataclasses import MISSING, Field, fields
from datetime import UTC, date, datetime
from enum import Enum, StrEnum
from functools import cached_property
from types import NoneType, UnionType
from typing import Any, get_args, get_type_hints

from pydantic import TypeAdapter


class Type(Enum):
    TEXT = str
    INTEGER = int
    FLOAT = float
    BOOLEAN = bool
    DATE = date
    TIME = datetime  # in UTC, with no zone
    BYTES = bytes


Columns = dict[str, Type]

_TYPES = {kind.value: kind for kind in Type}
_FROM_TEXT: dict[Type, Callable[[str], object]] = {
    Type.DATE: date.fromisoformat,
    Type.TIME: datetime.fromisoformat,
    Type.BYTES: b64decode,
}


def as_text(value: date | bytes) -> str:
    """For JSON, in which rows travel to and from a database."""
    return b64encode(value).decode() if isinstance(value, bytes) else value.isoformat()


def from_text(kind: Type) -> Callable[[str], object] | None:
    return _FROM_TEXT.get(kind)


def stored_time(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None)


def read_time(stored: datetime) -> datetime:
    return stored.replace(tzinfo=UTC)


class Fields:
    """Some fields of a dataclass. NULL stands for a field's default, so a record may gain fields."""

    def __init__(self, record_type: type, leave_out: Collection[str] = ()) -> None:
        hints = get_type_hints(record_type)
        self._fields = [
            _Field(field, hints[field.name]) for field in fields(record_type) if field.name not in leave_out
        ]
        self.columns: Columns = {field.name: field.type for field in self._fields}

    def values(self, record: object) -> tuple[Any, ...]:
        return tuple(field.encoded(getattr(record, field.name)) for field in self._fields)

    def arguments(self, values: Sequence[Any]) -> dict[str, Any]:
        """For the dataclass. Values beyond its own are left alone."""
        pairs = zip(self._fields, values, strict=False)
        return {
            field.name: None if value is None else field.decoded(value)
            for field, value in pairs
            if value is not None or field.may_be_none
        }


class _Field:
    def __init__(self, field: Field[Any], hint: Any) -> None:
        options = get_args(hint) if isinstance(hint, UnionType) else (hint,)
        self.name, self.may_be_none = field.name, NoneType in options
        self._hint, self._plain = hint, options[0]
        self._default = field.default if field.default_factory is MISSING else field.default_factory()
        self._is_enum = isinstance(self._plain, type) and issubclass(self._plain, StrEnum)
        self._is_json = self._plain not in _TYPES and not self._is_enum
        self.type = _TYPES.get(self._plain, Type.TEXT)

    def encoded(self, value: Any) -> Any:
        if value is None:
            return None
        if self._is_json:
            return None if value == self._default else self._json.dump_json(value, exclude_defaults=True).decode()
        if self.type is Type.TIME:
            return stored_time(value)
        if self.type is Type.FLOAT:
            return float(value) if math.isfinite(value) else None
        return value if self.type is Type.DATE else self.type.value(value)

    def decoded(self, value: Any) -> Any:
        if self._is_json:
            return self._json.validate_json(value)
        if self.type is Type.TIME:
            return read_time(value)
        return self._plain(value) if self._is_enum else value

    @cached_property
    def _json(self) -> TypeAdapter[Any]:
        return TypeAdapter(self._hint)
