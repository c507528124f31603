"""The sentences of the automatic monitoring. Each takes its reason's facts by name."""

from datetime import timedelta

from healthlib import phrases
from healthlib.model.catalogue import metric_of
from healthlib.model.watches import hours_between
from healthlib.model.wording.telling import Telling


def learning(telling: Telling, have: int, need: int, period: str, is_young: bool = False) -> str:
    """`have` counts the earlier days, and a reader counts this one too."""
    progress = f"Learning, {min(have + 1, need)} of {need} {period}s."
    if is_young:
        return f"{telling.verdict.column or 'The number of rows'} goes on changing as a {period} ages. {progress}"
    return progress


def usual(
    telling: Telling, young_period: str | None = None, new_values: str | None = None, rows_before: int | None = None
) -> str:
    where = telling.where()
    sentence = f"{telling.observed()}{where}{telling.usual()}"
    if young_period:
        sentence += f" That is for a {young_period} of this age."
    if new_values:
        sentence += f" New: {new_values}."
    if rows_before is not None:
        sentence += f" Changed from {phrases.number(rows_before)}."
    return sentence


def total_fell(telling: Telling) -> str:
    verdict = telling.verdict
    value, before = verdict.value or 0, verdict.expected or 1
    where = telling.where()
    fall = phrases.percent(abs(value / before - 1))
    subject = telling.subject() if metric_of(verdict.metric).is_custom else verdict.column
    return f"{subject} fell by {fall}{where}, from about {telling.amount(before)}. It had only risen before."


def no_rows_behind(telling: Telling) -> str:
    return f"{telling.subject()} was 0, as no row counted towards it{telling.usual()}"


def lost_value(telling: Telling) -> str:
    return f"{telling.observed()}{telling.usual()}"


def holiday(telling: Telling) -> str:
    return f"{telling.observed()} on a holiday."


def often_empty(telling: Telling, on_weekday: bool, period: str = "day") -> str:
    others = f"{telling.verdict.day:%A}s" if on_weekday and period == "day" else f"{period}s"
    return f"{telling.observed()}, as on other {others}."


def late(
    telling: Telling, title: str, first: str | None = None, habit: str | None = None, due: str | None = None
) -> str:
    missing = f"{first} to {title} have no rows yet." if first else f"{title} has no rows yet."
    if habit:
        return f"{habit}, and {missing}"
    missing = missing[0].upper() + missing[1:]
    return f"{missing} They were due by {due}." if due else missing


def newest_row(telling: Telling, newest: str, age_seconds: int, missing_rows: int) -> str:
    age = phrases.duration(timedelta(seconds=age_seconds))
    if missing_rows:
        return f"Rows stopped arriving at {newest}, {age} ago. About {missing_rows:,} were due since."
    return f"The newest row was from {newest}, {age} before the run."


def column_gone(telling: Telling, new_column: str | None = None) -> str:
    gone = f"The column {telling.verdict.column} is gone"
    return f"{gone}." if new_column is None else f"{gone}, and {new_column} is new."


def undated_rows(telling: Telling, time_column: str) -> str:
    before, after = _rows_before_and_after(telling)
    return f"{after} rows have no {time_column}, against {before} before. They belong to no day."


def shrank(telling: Telling) -> str:
    before, after = _rows_before_and_after(telling)
    return f"The table shrank from {before} rows to {after}."


def lost_rows(telling: Telling, days: str, count: int, period: str) -> str:
    before, after = _rows_before_and_after(telling)
    return f"Rows were lost from {phrases.plural(count, f'past {period}')} ({days}): {after} are left of {before}."


def rewritten(telling: Telling, days: str, count: int, period: str) -> str:
    verdict, when = telling.verdict, f"Rewritten on {phrases.plural(count, f'past {period}')} ({days})."
    if verdict.value is None:
        return f"{when} The values of {verdict.column} are private."
    return f"{when} {telling.observed()}, changed from {telling.amount(verdict.expected or 0)}."


def restated(telling: Telling, days: str, count: int, period: str, is_one_way: bool) -> str:
    """Its figures are those of the day with the middle change."""
    verdict = telling.verdict
    where = telling.where()
    subject = f"{verdict.column} of {phrases.plural(count, f'past {period}')}"
    before, after = verdict.expected, verdict.value
    if not before or after is None:
        return f"{subject} changed{where} ({days})."
    way = "changed" if not is_one_way or before < 0 else "rose" if after > before else "fell"
    return f"{subject} {way} by {phrases.percent(abs(after / before - 1))}{where} ({days})."


def stray_rows(telling: Telling, time_column: str) -> str:
    rows = phrases.plural(telling.verdict.value or 0, "row")
    return f"The batch has {rows} whose {time_column} is empty, or far from the table's days."


def copied(telling: Telling, original_day: str) -> str:
    columns = "every column" if telling.verdict.value == 1 else "most columns"
    return (
        f"The rows look like those of {original_day}, loaded again: "
        f"there are as many, and apart from times and ids, {columns} had the same figures."
    )


def hours_share(telling: Telling) -> str:
    verdict = telling.verdict
    seen = f"{phrases.percent(verdict.value)} of the rows" if verdict.value else "None of the rows"
    return f"{seen} came from {verdict.item}{telling.usual()}"


def hours_shift(telling: Telling) -> str:
    change = round(hours_between(telling.verdict.expected or 0, telling.verdict.value or 0))
    if not change:
        return "The rows came at their usual hours."
    hours = phrases.plural(abs(change), "hour")
    return f"The rows came about {hours} {'later' if change > 0 else 'earlier'} in the day than usual."


def order(telling: Telling, is_time: bool) -> str:
    verdict = telling.verdict
    below, above = ("before", "after") if is_time else ("below", "above")
    side = above if verdict.metric == "above_rate" else below
    share = phrases.percent(verdict.value or 0)
    return f"{verdict.column} was {side} {verdict.item} in {share} of rows{telling.usual()}"


def relation(telling: Telling, is_broken: bool) -> str:
    verdict = telling.verdict
    column, other, value, expected = verdict.column, verdict.item, verdict.value or 0, verdict.expected
    start = f"{column} no longer matched {other}" if is_broken else f"{column} matched {other}"
    if verdict.metric == "correlation":
        return f"{start}: their rank correlation was {value:.2f}, against a usual {expected:.2f}."
    cause, effect = (column, other) if verdict.metric == "determines" else (other, column)
    return f"{start}: {cause} explained {value:.0%} of the variation in {effect}, against a usual {expected:.0%}."


def segment_share(telling: Telling) -> str:
    share = phrases.percent(telling.verdict.value or 0)
    return f"The share of rows with {telling.segment()} was {share}{telling.usual()}"


def group_missing(telling: Telling) -> str:
    return f"There was no row with {telling.segment()}."


def segment_mix(telling: Telling, is_unusual: bool) -> str:
    held = "other values than usual" if is_unusual else "its usual values"
    return f"{telling.verdict.column} held {held} in the rows with {telling.segment()}."


def _rows_before_and_after(telling: Telling) -> tuple[str, str]:
    return phrases.number(telling.verdict.expected or 0), phrases.number(telling.verdict.value or 0)
