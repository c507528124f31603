"""The figure of a custom metric or a row rule as a row. Its groups are one column of JSON, which the views unfold."""

import json
from collections.abc import Sequence
from typing import Any

from healthlib.history.columns import Columns, Fields, Type
from healthlib.model.custom import CustomFigure

CUSTOM = "custom_figures"
_FIELDS = Fields(CustomFigure, leave_out=("groups",))
COLUMNS: Columns = {"figure": Type.TEXT, "by_group": Type.TEXT, **_FIELDS.columns}


def values_of(key: str, figure: CustomFigure) -> tuple[Any, ...]:
    groups = [[*amount, *group] for group, amount in figure.groups.items()]
    by_group = json.dumps(groups, ensure_ascii=False, separators=(",", ":")) if groups else None
    return key, by_group, *_FIELDS.values(figure)


def figure_of(values: Sequence[Any]) -> tuple[str, CustomFigure]:
    key, by_group, *fields = values
    groups = {tuple(group): (value, rows) for value, rows, *group in json.loads(by_group or "[]")}
    return key, CustomFigure(groups=groups, **_FIELDS.arguments(fields))
