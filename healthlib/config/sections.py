"""What the sections of healthlib.toml are made of."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from healthlib.config import values

EVERY = "*"


def listed(value: object) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _share(value: object) -> object:
    parsed = values.parse_number(value) if isinstance(value, str) else None
    return value if parsed is None else float(parsed)


def _day(value: object) -> object:
    # Left to itself, pydantic would read a number as seconds since 1970.
    with suppress(ValueError):
        return date.fromisoformat(str(value).strip())
    raise ValueError("this must be a day, written like 2026-02-25")


Name = Annotated[str, Field(min_length=1)]
Reference = Annotated[Name, AfterValidator(values.composed)]  # the name of a source or a table in this file
References = Annotated[tuple[Reference, ...], BeforeValidator(listed)]
Names = Annotated[tuple[Name, ...], BeforeValidator(listed)]
Duration = Annotated[timedelta, BeforeValidator(values.parse_duration)]
Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]
Day = Annotated[date, BeforeValidator(_day)]
Cell = bool | int | float | str | datetime | date
Cells = Annotated[tuple[Cell, ...], BeforeValidator(listed)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @classmethod
    def known_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    def _one_of(self, *names: str) -> str:
        given = [name for name in names if getattr(self, name) is not None]
        if len(given) != 1:
            raise ValueError(f"set exactly one of {', '.join(names)}")
        return given[0]
