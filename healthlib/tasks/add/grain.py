"""Find a table's key: a code, an identifier, a thing and the start of its version, or several columns together."""

from datetime import date

from healthlib.checks.tuning import keys
from healthlib.config.settings import Versions
from healthlib.model.days import Period
from healthlib.tasks.add.combinations import unique_columns
from healthlib.tasks.add.survey import Survey


def key_of(survey: Survey, last_day: date, period: Period, roster: bool) -> list[str]:
    """Empty if none is plain to see."""
    if survey.versions:
        return _of_a_version(survey, survey.versions)
    if not survey.relation.time and survey.code and survey.is_unique([survey.code]):
        return [survey.code]
    if name := survey.identifier(last_day, period, roster):
        return [name]
    return unique_columns(survey, last_day, period)


def _of_a_version(survey: Survey, versions: Versions) -> list[str]:
    """Until a thing has changed, any of its ids is unique, so only a name can show that one is the version's own."""
    has_changed = not survey.is_unique(versions.of)
    options = [[name] for name in survey.identifiers if has_changed or keys.is_of_a_version(name)]
    if versions.start:
        options.append([*versions.of, versions.start])
    return next(filter(survey.is_unique, options), [])
