"""A custom metric or a row rule that could not be measured, in words."""

from healthlib.config import Check, CustomMetric, Table
from healthlib.model.profiles import DayProfile


def failure(definition: CustomMetric | Check, error: str) -> str:
    noun = "metric" if isinstance(definition, CustomMetric) else "rule"
    return f"The {noun} '{definition.title}' could not be measured: {error}"


def errors_of(table: Table, profile: DayProfile, left_to_dbt: bool = False) -> list[str]:
    """Either those that dbt tells of, or the others."""
    if not any(figure.error for figure in profile.custom.values()):
        return []  # without working out each definition's key, for every day
    return [
        failure(definition, error)
        for key, definition in table.custom.items()
        if key in profile.custom
        and (error := profile.custom[key].error)
        and table.is_left_to_dbt(definition) == left_to_dbt
    ]
