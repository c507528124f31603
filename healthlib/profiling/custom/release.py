"""What may be stored of a custom metric."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date

from healthlib.model.custom import CustomFigure
from healthlib.model.profiles import Kind
from healthlib.privacy import Policy


def refusal(column: str) -> str:
    return f"It would give out values of {column}, which is private. Count its rows, or add it to keep_values."


def withheld(figure: CustomFigure, column: str) -> CustomFigure:
    return CustomFigure(figure.name, error=refusal(column))


def released(days: Mapping[date, CustomFigure], policy: Policy, private: Collection[str]) -> dict[date, CustomFigure]:
    """`private` are the columns that have shown it by their values, as the names of the groups may now."""
    if not (known := next((figure for figure in days.values() if figure.shown), None)):
        return dict(days)
    hidden, strays = [name for name in known.shown if name in private], set[str]()
    for at, name in enumerate(known.by):
        values = {group[at]: 1 for figure in days.values() for group in figure.groups}
        column = {"name": name, "kind": Kind.TEXT, "values": values}
        if policy.mark([column]):
            hidden.append(name)
        strays |= policy.strays(column)
    if hidden:
        return {day: withheld(figure, hidden[0]) for day, figure in days.items()}
    return {
        day: replace(figure, groups={group: x for group, x in figure.groups.items() if strays.isdisjoint(group)})
        for day, figure in days.items()
    }
